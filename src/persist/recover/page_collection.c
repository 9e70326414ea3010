#include "page_collection.h"

#include "app_layout.h"
#include "facts.h"
#include "fileio.h"
#include "state_record.h"
#include "units.h"

#include <sys/mman.h>

#define BATCH_PAGES 64
/* Twice the largest --memory. A compressed dump could otherwise fill any disk. */
#define FOUND_MAX_BYTES (128 * GIB)
/* In a header's `clock`, which no valid page has. */
#define DAMAGED_MARK 0xff
/* In the first byte of its `name`, which only a program's pages use. */
#define MIRRORED_MARK 1
#define KEY_WORDS 9
#define OWNER_WORDS 4
#define WRITER_WORDS 7

int scratch_file(const char *dir)
{
	int fd = open(dir, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		fd = memfd_create("lookback-found", MFD_CLOEXEC);
	return fd < 0 ? negative_errno() : fd;
}

int page_collection_open(const char *dir, struct page_collection *collection, struct error *err)
{
	AUTO_CLOSE int fd = scratch_file(dir);
	if (fd < 0)
		return fail_code(err, fd, "cannot make a file in %s", dir);
	struct page *batch = malloc(BATCH_PAGES * sizeof(*batch));
	if (!batch)
		return fail_memory(err);
	*collection = (struct page_collection){.batch = batch, .fd = take_fd(&fd)};
	return 0;
}

void page_collection_close(struct page_collection *collection)
{
	if (!collection->batch)
		return;
	if (collection->mapped_bytes)
		munmap(collection->all.pages, collection->mapped_bytes);
	withheld_clear(&collection->withheld);
	close_fd(&collection->fd);
	free(TAKE(collection->batch));
}

bool page_is_damaged(const struct page *page)
{
	return page->header.clock == DAMAGED_MARK;
}

bool page_is_mirrored(const struct page *page)
{
	return page->header.name[0] == MIRRORED_MARK;
}

static bool holds_state(const struct page_header *header)
{
	return header->stream == STREAM_STATE ||
	       (header->stream == STREAM_FACTS && header->writer == FACT_RECORDS);
}

static bool holds_events(const struct page_header *header)
{
	return (header->stream > STREAM_STATE && header->stream < STREAM_END) ||
	       header->stream == STREAM_NAMES || header->stream == STREAM_BUFFER;
}

static bool is_intact(const struct page *page)
{
	const struct page_header *header = &page->header;
	if (!page_is_valid(page) || header->base_time > INT64_MAX ||
	    header->events_before > INT64_MAX || header->sequence > INT64_MAX)
		return false;
	int r = 0;
	struct record_walk walk = page_records(page);
	struct state_record state;
	while (holds_state(header) && (r = state_record_next(&walk.cursor, &state)) > 0)
		continue;
	struct record record;
	for (uint64_t last_ns = header->base_time;
	     holds_events(header) && (r = record_next(&walk, &record)) > 0; last_ns = record.time)
		if (record.time < last_ns || record.time > INT64_MAX)
			return false;
	return r == 0;
}

static void write_batch(struct page_collection *collection)
{
	if (collection->taken > FOUND_MAX_BYTES / PAGE_BYTES)
		collection->error = -E2BIG;
	if (!collection->error)
		collection->error = write_all(collection->fd, collection->batch,
					      collection->batch_count * PAGE_BYTES);
	collection->batch_count = 0;
}

void page_collection_take(struct page_collection *collection, const struct page *page)
{
	if (collection->takes_only_programs && !page_is_of_program(page))
		return;
	struct page *copy = &collection->batch[collection->batch_count];
	const struct page_header *header = &page->header;
	uint64_t sequence = __atomic_load_n(&header->sequence, __ATOMIC_RELAXED);
	collection->of_newer_format += header->version > FORMAT_VERSION;
	if (!sequence || !page_version_is_known(header) || !(header->ring_id >> RECORDING_SHIFT))
		return;
	/* It was written for a snapshot, and lay in no ring. */
	if (!page_is_of_program(page) && holds_events(header) && !header->chain)
		return;
	/* Other pages are copied whole, since they have no committed length or a damaged one. */
	if (header->stream != STREAM_APP_CONTROL && header->stream != STREAM_APP_DEFINITIONS &&
	    header->committed_bytes <= PAGE_DATA_BYTES) {
		if (!page_copy(page, sequence, copy))
			return;
	} else {
		*copy = *page;
	}
	bool is_sound = true;
	if (!page_is_of_program(copy)) {
		bool is_sealed = page_is_sealed(copy);
		is_sound = page_check_seal(copy);
		memset(copy->header.name, 0, sizeof(copy->header.name));
		copy->header.name[0] = is_sealed ? MIRRORED_MARK : 0;
	}
	if (!is_sound || !is_intact(copy)) {
		copy->header.clock = DAMAGED_MARK;
		copy->header.committed_bytes = 0;
	}
	withheld_take(&collection->withheld, copy);
	collection->taken++;
	if (++collection->batch_count == BATCH_PAGES)
		write_batch(collection);
}

struct key {
	uint64_t words[KEY_WORDS];
};

/* Pages with one key are copies of one page. */
static struct key key_of(const struct page *page)
{
	const struct page_header *header = &page->header;
	bool is_program = page_is_of_program(page), is_events = header->stream == STREAM_APP;
	struct key key = {{
		is_program,
		[3] = is_program ? header->ring_id : header->ring_id >> RECORDING_SHIFT,
		header->stream,
		is_events ? header->chain : header->ring_id,
		header->writer,
		header->stream == STREAM_FACTS || header->stream == STREAM_APP_CONTROL
			? header->base_time
			: 0,
		/* A program's page gets a new sequence number when it moves to another ring. */
		is_events ? header->events_before : header->sequence,
	}};
	memcpy(&key.words[1], header->boot_id, sizeof(header->boot_id));
	return key;
}

static int compare_keys(const struct page *a, const struct page *b, size_t words)
{
	struct key left = key_of(a), right = key_of(b);
	for (size_t i = 0; i < words; i++)
		if (left.words[i] != right.words[i])
			return COMPARE(left.words[i], right.words[i]);
	return 0;
}

/* Ranks copies of a page that has no committed length. Their contents only ever grow. */
static uint64_t fullness(const struct page *page)
{
	uint64_t sum = 0;
	if (page->header.stream == STREAM_APP_CONTROL && page->header.sequence == 1)
		return ((const struct app_control *)page)->main.pages_begun;
	for (size_t i = 0; i < PAGE_DATA_BYTES; i++)
		sum += page->data[i] != 0;
	return sum;
}

static int best_first(const void *left, const void *right)
{
	const struct page *a = left, *b = right;
	int order = compare_keys(a, b, KEY_WORDS);
	order = order ? order : COMPARE(page_is_damaged(a), page_is_damaged(b));
	order = order ? order : COMPARE(b->header.committed_bytes, a->header.committed_bytes);
	order = order ? order : COMPARE(page_is_mirrored(a), page_is_mirrored(b));
	order = order ? order : COMPARE(b->header.base_time, a->header.base_time);
	order = order ? order : COMPARE(b->header.sequence, a->header.sequence);
	return order ? order : COMPARE(fullness(b), fullness(a));
}

int page_collection_sort(struct page_collection *collection, struct error *err)
{
	write_batch(collection);
	if (collection->error == -E2BIG)
		return fail(err, -E2BIG, "there are more than %s of lookback's pages",
			    size_text(FOUND_MAX_BYTES).text);
	if (collection->error)
		return fail_code(err, collection->error,
				 "cannot put the pages that were found aside");
	if (!collection->taken)
		return 0;
	size_t bytes = collection->taken * PAGE_BYTES;
	struct page *pages =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, collection->fd, 0);
	if (pages == MAP_FAILED)
		return fail_errno(err, "cannot map the pages that were found");
	collection->mapped_bytes = bytes;
	qsort(pages, collection->taken, sizeof(*pages), best_first);
	size_t kept = 1;
	for (size_t i = 1; i < collection->taken; i++)
		if (compare_keys(&pages[kept - 1], &pages[i], KEY_WORDS) && kept++ != i)
			pages[kept - 1] = pages[i];
	collection->duplicates = collection->taken - kept;
	collection->all = (struct found){pages, kept};
	int r = withheld_restore(&collection->withheld, pages, kept, collection->fd);
	withheld_clear(&collection->withheld);
	return r < 0 ? fail_code(err, r, "cannot map the pages that were found") : 0;
}

static struct found split_off(struct found *rest, size_t words)
{
	struct found run = {rest->pages};
	while (run.count < rest->count && !compare_keys(run.pages, &run.pages[run.count], words))
		run.count++;
	if (run.count)
		*rest = (struct found){rest->pages + run.count, rest->count - run.count};
	return run;
}

struct found found_next_owner(struct found *rest)
{
	return split_off(rest, OWNER_WORDS);
}

struct found found_next_writer(struct found *rest)
{
	return split_off(rest, WRITER_WORDS);
}

struct found found_stream(struct found owner, enum stream stream)
{
	struct found run;
	do
		run = split_off(&owner, OWNER_WORDS + 1);
	while (run.count && run.pages->header.stream != stream);
	return run;
}
