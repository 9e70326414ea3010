#include "unit.h"

#include "page.h"

#define SEEDS 20
#define RECORDS_MAX (PAGE_DATA_BYTES / sizeof(uint32_t))

struct written {
	struct page page;
	struct record records[RECORDS_MAX];
	size_t count;
};

/* Fills a page with the switches and wake-ups of a few tasks, as repeats wherever it can. */
static void fill(struct written *out, unsigned seed)
{
	uint32_t offsets[RECORDS_MAX], running = 1;
	uint64_t time_ns = 0;
	pages_label(&out->page, 1, &(struct ring_identity){.stream = STREAM_SCHED});
	page_begin(&out->page, 1, 0, 0);
	for (out->count = 0; out->page.header.committed_bytes + 24 <= PAGE_DATA_BYTES;
	     out->count++) {
		uint32_t other = 1 + (uint32_t)rand_r(&seed) % 6;
		uint64_t delta_ns = (uint64_t)rand_r(&seed) % (REPEAT_DELTA_MAX + 9000);
		struct record record = {.tag = rand_r(&seed) % 2 ? TAG_SWITCH
								 : TAG_WAKING + WAKE_TASK,
					.value = pack_tasks(running, other, 120, 0)};
		if (rand_r(&seed) % 50 == 0) {
			time_ns += 2ULL * RECORD_DELTA_MAX;
			page_append_record(&out->page,
					   &(struct record){.tag = TAG_TIME, .value = time_ns}, 0);
			delta_ns = 0;
		}
		record.time = time_ns += delta_ns;
		size_t alike = 0;
		while (alike < out->count &&
		       (out->records[alike].tag != record.tag ||
			(out->records[alike].value ^ record.value) >> TID_BITS))
			alike++;
		offsets[out->count] = out->page.header.committed_bytes;
		if (alike < out->count && delta_ns <= REPEAT_DELTA_MAX)
			page_append(&out->page,
				    &(uint32_t){repeat_record(offsets[alike], delta_ns)},
				    sizeof(uint32_t));
		else
			page_append_record(&out->page, &record, delta_ns);
		out->records[out->count] = record;
		running = tid_running_after(record.tag, record.value);
	}
}

static void test_a_page_reads_the_same_from_whichever_record_it_is_cut(void **unused)
{
	static struct written written;
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		fill(&written, seed);
		assert_true(written.count > 2 * PAGE_DATA_BYTES / sizeof(struct short_record));
		for (size_t dropped = 0; dropped <= written.count; dropped++) {
			struct page page = written.page;
			page_drop_before(&page, dropped);
			struct record_walk walk = page_records(&page);
			struct record record = {0};
			for (size_t i = dropped; i < written.count; i++) {
				const struct record *wanted = &written.records[i];
				assert_true(record_next(&walk, &record) == 1 &&
					    record.tag == wanted->tag &&
					    record.time == wanted->time &&
					    record.value == wanted->value);
			}
			assert_int_equal(record_next(&walk, &record), 0);
			assert_int_equal(page.header.events_before, dropped);
		}
	}
}

static void test_a_repeat_of_anything_but_an_earlier_event_is_damage(void **unused)
{
	const uint32_t words[] = {record_head(TAG_TIME, 0), 5, 0, record_head(TAG_SWITCH, 0), 7, 0};
	for (uint32_t offset = 0; offset < PAGE_BYTES; offset += sizeof(uint32_t)) {
		struct page page = {0};
		page_append(&page, words, sizeof(words));
		page_append(&page, &(uint32_t){repeat_record(offset, 1)}, sizeof(uint32_t));
		struct record_walk walk = page_records(&page);
		struct record record;
		assert_int_equal(record_next(&walk, &record), 1);
		/* The word 5 at offset 4 happens to be a tag, and so is as good as a record. */
		assert_int_equal(record_next(&walk, &record), offset == 4 || offset == 12 ? 1 : -1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_page_reads_the_same_from_whichever_record_it_is_cut),
		cmocka_unit_test(test_a_repeat_of_anything_but_an_earlier_event_is_damage),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
