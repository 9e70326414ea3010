#include "stall_row.h"

#include "pairs.h"

#include <inttypes.h>
#include <stdio.h>

/* The pairs after this one are those of the chain's next thread. */
#define LINK_PAIR "link="

#define FIELD_OF(type, member, kind)                                       \
	{                                                                  \
#member, sizeof(#member) - 1, offsetof(type, member), kind \
	}
#define FIELD(member, kind) FIELD_OF(struct stall_row, member, kind)
#define LINK_FIELD(member, kind) FIELD_OF(struct row_link, member, kind)

const struct row_field row_fields[] = {
	FIELD(id, ROW_HEX),
	FIELD(fingerprint, ROW_HEX),
	FIELD(hostname, ROW_TEXT),
	FIELD(boot_id, ROW_TEXT),
	FIELD(run_id, ROW_HEX),
	FIELD(wall_ns, ROW_NUMBER),
	FIELD(start_ns, ROW_NUMBER),
	FIELD(duration_ns, ROW_NUMBER),
	FIELD(open, ROW_NUMBER),
	FIELD(kind, ROW_TEXT),
	FIELD(name, ROW_TEXT),
	FIELD(service, ROW_TEXT),
	FIELD(process, ROW_TEXT),
	FIELD(thread_name, ROW_TEXT),
	FIELD(pid, ROW_NUMBER),
	FIELD(tid, ROW_NUMBER),
	FIELD(port, ROW_NUMBER),
	FIELD(socket, ROW_TEXT),
	FIELD(peer, ROW_TEXT),
	FIELD(usual_ns, ROW_NUMBER),
	FIELD(victims, ROW_NUMBER),
	FIELD(unit, ROW_TEXT),
	FIELD(container_id, ROW_TEXT),
	FIELD(container_name, ROW_TEXT),
	FIELD(pod, ROW_TEXT),
	FIELD(namespace, ROW_TEXT),
	FIELD(lock, ROW_TEXT),
	FIELD(cause, ROW_TEXT),
	FIELD(cause_detail, ROW_TEXT),
	FIELD(cause_process, ROW_TEXT),
	FIELD(cause_thread_name, ROW_TEXT),
	FIELD(cause_container, ROW_TEXT),
	FIELD(cause_function, ROW_TEXT),
	FIELD(cause_file, ROW_TEXT),
	FIELD(cause_line, ROW_NUMBER),
	FIELD(cause_ns, ROW_NUMBER),
	FIELD(common_function, ROW_TEXT),
	FIELD(verdict, ROW_TEXT),
	FIELD(advice, ROW_TEXT),
	FIELD(path, ROW_TEXT),
	{0},
};

const struct row_field link_fields[] = {
	LINK_FIELD(duration_ns, ROW_NUMBER), LINK_FIELD(pid, ROW_NUMBER),
	LINK_FIELD(tid, ROW_NUMBER),	     LINK_FIELD(process, ROW_TEXT),
	LINK_FIELD(thread_name, ROW_TEXT),   LINK_FIELD(function, ROW_TEXT),
	LINK_FIELD(file, ROW_TEXT),	     LINK_FIELD(line, ROW_NUMBER),
	LINK_FIELD(waiting_for, ROW_TEXT),   {0},
};

struct hex_text hex_text(uint64_t number)
{
	struct hex_text out;
	snprintf(out.text, sizeof(out.text), "%016" PRIx64, number);
	return out;
}

static void append_fields(struct bytes *rows, const struct row_field *field, const void *values)
{
	for (; field->key; field++) {
		if (field->type == ROW_TEXT ? !*row_text(values, field)
					    : !row_number(values, field))
			continue;
		if (field->type == ROW_TEXT)
			pairs_add(rows, field->key, row_text(values, field));
		else if (field->type == ROW_HEX)
			pairs_add(rows, field->key, hex_text(row_number(values, field)).text);
		else
			pairs_add_number(rows, field->key, row_number(values, field));
	}
}

void stall_row_append(struct bytes *rows, const struct stall_row *row)
{
	append_fields(rows, row_fields, row);
	for (size_t i = 0; i < row->link_count; i++) {
		bytes_append(rows, LINK_PAIR, sizeof(LINK_PAIR));
		append_fields(rows, link_fields, &row->links[i]);
	}
	bytes_append(rows, "", 1);
}

static void clear_fields(const struct row_field *field, void *values)
{
	for (; field->key; field++) {
		void *member = (char *)values + field->offset;
		if (field->type == ROW_TEXT)
			*(const char **)member = "";
		else
			*(uint64_t *)member = 0;
	}
}

/* NULL if no field from this one on has the key. */
static const struct row_field *find_field(const struct row_field *field, const char *key,
					  size_t key_bytes)
{
	for (; field->key; field++)
		if (field->key_bytes == key_bytes && memcmp(field->key, key, key_bytes) == 0)
			return field;
	return NULL;
}

static void set_field(const struct row_field *field, void *values, const char *text)
{
	void *member = (char *)values + field->offset;
	if (field->type == ROW_TEXT) {
		*(const char **)member = text;
		return;
	}
	uint64_t number = strtoull(text, NULL, field->type == ROW_HEX ? 16 : 10);
	/* No sum of a start and a duration can then overflow. */
	*(uint64_t *)member = field->type == ROW_HEX ? number : LESSER(number, INT64_MAX);
}

/* False if the list ends first. */
static bool read_row(struct cursor *rows, struct stall_row *row)
{
	const struct row_field *table = row_fields, *next = table;
	void *values = row;
	clear_fields(table, values);
	row->link_count = 0;
	for (const char *pair; (pair = cursor_string(rows));) {
		if (!*pair)
			return true;
		if (strcmp(pair, LINK_PAIR) == 0) {
			row->link_count += row->link_count < ROW_LINKS_MAX;
			values = &row->links[row->link_count - 1];
			clear_fields(next = table = link_fields, values);
			continue;
		}
		size_t key_bytes = (size_t)(strchrnul(pair, '=') - pair);
		/* They were written in the table's order, so the search is mostly over at once. */
		const struct row_field *field =
			find_field(next, pair, key_bytes) ?: find_field(table, pair, key_bytes);
		if (field && pair[key_bytes]) {
			set_field(field, values, pair + key_bytes + 1);
			next = field + 1;
		}
	}
	return false;
}

bool stall_row_next(struct cursor *rows, struct stall_row *ret)
{
	while (read_row(rows, ret))
		if (ret->id)
			return true;
	return false;
}
