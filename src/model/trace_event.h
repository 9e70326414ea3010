/* What the events of the stream `ftrace` are called, and the values of their fields. */
#pragma once

#include "idmap.h"
#include "state_record.h"

struct trace_label {
	uint64_t table_id, value;
	const char *text;
	size_t order;
};

struct trace_field {
	struct trace_field_facts facts;
	const char *name;
	const struct trace_label *labels;
	size_t label_count;
};

struct trace_definition {
	const char *name;   /* "kmem:kmalloc" */
	const char *filter; /* "" for none */
	const struct trace_field *fields;
	size_t field_count;
	uint32_t id;
	bool has_code, is_call;
	struct {
		const char *binary, *build_id; /* NULL unless it is a cached probe */
		enum probe_check check;
	} probe;
};

/* All zeros is an empty one. It borrows the text of its records. */
struct trace_catalog {
	VEC(struct trace_definition) definitions;
	VEC(struct trace_field) fields;
	VEC(struct trace_label) labels;
	struct idmap by_id;
	uint32_t last_id;
};

/* Takes a STATE_TRACE_EVENT, the STATE_PROBE and STATE_TRACE_FIELDs that follow it, or a
 * STATE_LABEL. */
bool trace_catalog_add(struct trace_catalog *catalog, const struct state_record *record);
/* Call before any look-up. */
void trace_catalog_finish(struct trace_catalog *catalog);
void trace_catalog_clear(struct trace_catalog *catalog);

static inline const struct trace_definition *trace_catalog_find(const struct trace_catalog *catalog,
								uint32_t id)
{
	uint32_t index = idmap_get(&catalog->by_id, id);
	return vec_at(&catalog->definitions, index);
}

/* NULL if there is no such event, or field. */
const struct trace_definition *trace_definition_named(const struct trace_catalog *catalog,
						      const char *name);
const struct trace_field *trace_field_named(const struct trace_definition *definition,
					    const char *name);

/* One event's fields, without its frames. */
struct trace_body {
	const uint8_t *data;
	size_t bytes;
};

/* The bytes of a field's items. `data` is NULL if the record does not hold them. */
struct trace_body trace_field_items(const struct trace_field *field, struct trace_body body);
/* Signed ones are extended to 64 bits. */
uint64_t trace_item(const struct trace_field *field, const uint8_t *item);
/* False for a NULL field, and for one that is no single number or is missing from the record. */
bool trace_number(const struct trace_field *field, struct trace_body body, uint64_t *ret);

struct trace_text {
	char text[PAGE_BYTES];
};
/* Both return `room`'s text, or NULL if there is none. The first accepts a NULL field. */
const char *trace_string(const struct trace_field *field, struct trace_body body,
			 struct trace_text *room);
/* What the kernel calls this value of the field: "NET_RX", "GFP_KERNEL|__GFP_ZERO". */
const char *trace_label(const struct trace_field *field, uint64_t value, struct trace_text *room);
