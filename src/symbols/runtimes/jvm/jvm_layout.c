/* Reads the tables in which HotSpot describes its own structures for debuggers. */
#include "formatted.h"
#include "jvm.h"

#include <stdio.h>

#define ENTRIES_MAX 4096

static const struct wanted {
	size_t member;
	const char *type, *field; /* without a field, it is the type's size */
	bool is_optional;
} wanted[] = {
#define FIELD(member, type, field) {offsetof(struct jvm_layout, member), type, field, false},
#define MAYBE(member, type, field) {offsetof(struct jvm_layout, member), type, field, true},
#define ALIAS MAYBE
#define SIZE(member, type) FIELD(member, type, "")
#include "jvm_fields.h"
};

struct reading {
	const struct exports *exports;
	struct jvm *jvm;
	bool is_found[sizeof(struct jvm_layout) / sizeof(uint64_t)];
};

static uint64_t exported(const struct reading *reading, const char *table, const char *name)
{
	return memory_word(
		reading->jvm->memory,
		exports_find(reading->exports, formatted("gHotSpotVM%s%s", table, name).text));
}

static void note(struct reading *reading, const char *type, const char *field, uint64_t value)
{
	for (const struct wanted *row = wanted; row < wanted + ARRAY_SIZE(wanted); row++) {
		if (strcmp(row->field, field) != 0 || strcmp(row->type, type) != 0)
			continue;
		memcpy((char *)&reading->jvm->at + row->member, &value, sizeof(value));
		reading->is_found[row->member / sizeof(value)] = true;
	}
}

static bool read_name(struct process_memory *memory, uint64_t pointer, struct name *ret)
{
	return memory_string(memory, memory_word(memory, pointer), ret->text, sizeof(ret->text));
}

static void read_fields(struct reading *reading)
{
	struct process_memory *memory = reading->jvm->memory;
	uint64_t entry = exported(reading, "Structs", "");
	uint64_t stride = exported(reading, "StructEntry", "ArrayStride");
	uint64_t type_at = exported(reading, "StructEntry", "TypeNameOffset");
	uint64_t field_at = exported(reading, "StructEntry", "FieldNameOffset");
	uint64_t is_static_at = exported(reading, "StructEntry", "IsStaticOffset");
	uint64_t offset_at = exported(reading, "StructEntry", "OffsetOffset");
	uint64_t address_at = exported(reading, "StructEntry", "AddressOffset");
	struct name type, field;
	for (int i = 0; i < ENTRIES_MAX && read_name(memory, entry + type_at, &type) &&
			read_name(memory, entry + field_at, &field);
	     i++, entry += stride)
		note(reading, type.text, field.text,
		     memory_word(memory,
				 entry + (memory_u32(memory, entry + is_static_at) ? address_at
										   : offset_at)));
}

static void read_sizes(struct reading *reading)
{
	struct process_memory *memory = reading->jvm->memory;
	uint64_t entry = exported(reading, "Types", "");
	uint64_t stride = exported(reading, "TypeEntry", "ArrayStride");
	uint64_t type_at = exported(reading, "TypeEntry", "TypeNameOffset");
	uint64_t size_at = exported(reading, "TypeEntry", "SizeOffset");
	struct name type;
	for (int i = 0; i < ENTRIES_MAX && read_name(memory, entry + type_at, &type);
	     i++, entry += stride)
		note(reading, type.text, "", memory_word(memory, entry + size_at));
}

static void read_flags(struct jvm *jvm)
{
	struct process_memory *memory = jvm->memory;
	uint64_t flag = memory_word(memory, jvm->at.flags);
	uint64_t count = memory_word(memory, jvm->at.flag_count);
	struct name name;
	for (uint64_t i = 0; i < LESSER(count, ENTRIES_MAX); i++, flag += jvm->at.flag_bytes) {
		read_name(memory, flag + jvm->at.flag_name, &name);
		bool *value =
			!strcmp(name.text, "UseCompressedOops") ? &jvm->has_short_references
			: !strcmp(name.text, "UseCompressedClassPointers") ? &jvm->has_short_classes
			: !strcmp(name.text, "UseCompactObjectHeaders") ? &jvm->has_compact_headers
									: NULL;
		if (value)
			*value = memory_u8(memory, memory_word(memory, flag + jvm->at.flag_value));
	}
}

bool jvm_recognize(struct runtime_search *search, struct jvm *jvm)
{
	*jvm = (struct jvm){.memory = search->exports.memory, .sites.language = "java"};
	if (!exports_find(&search->exports, "gHotSpotVMStructs"))
		return false;
	struct reading reading = {.exports = &search->exports, .jvm = jvm};
	read_fields(&reading);
	read_sizes(&reading);
	/* Until it has made this stub, its tables may be empty and its flags unsettled. */
	if (!memory_word(jvm->memory, jvm->at.call_stub_return)) {
		search->is_starting = true;
		return false;
	}
	jvm->version = memory_u32(jvm->memory, jvm->at.major_version);
	/* The tables do not describe how debugging information is encoded, which changes too. */
	bool is_known = jvm->version == 17 || jvm->version == 21 || jvm->version == 25;
	for (const struct wanted *row = wanted; row < wanted + ARRAY_SIZE(wanted); row++)
		is_known &= row->is_optional || reading.is_found[row->member / sizeof(uint64_t)];
	if (is_known)
		read_flags(jvm);
	else
		snprintf(search->problem, sizeof(search->problem),
			 "its JVM is not HotSpot 17, 21 or 25");
	return is_known;
}

static void *open_jvm(struct runtime_search *search)
{
	AUTO_FREE struct jvm *jvm = malloc(sizeof(*jvm));
	return jvm && jvm_recognize(search, jvm) ? TAKE(jvm) : NULL;
}

static void close_jvm(void *data)
{
	struct jvm *jvm = data;
	site_cache_clear(&jvm->sites);
	idmap_clear(&jvm->field_offsets);
	vec_clear(&jvm->threads);
	idmap_clear(&jvm->thread_by_tid);
	free(jvm);
}

const struct runtime jvm_runtime = {.library = "libjvm.so",
				    .open = open_jvm,
				    .close = close_jvm,
				    .look = jvm_look,
				    .step = jvm_step,
				    .is_returned_to = jvm_is_interpreter,
				    .name_thread = jvm_name_thread};
