/* Reads HotSpot's classes, methods and objects. */
#include "jvm.h"

#include <stdio.h>

#define SUPERCLASSES_MAX 32
#define FIELDS_MAX 256
#define FIELDS_KEPT_MAX 1024
#define METHOD_HAS_LINES 1
#define LINE_TABLE_MAX_BYTES 65536
#define COMPACT_CLASS_SHIFT 42
#define ARRAY_DATA 4 /* in an array of HotSpot's own */

/* UNSIGNED5. From 20 on, each byte is one more than it means, so that none is zero. */
uint32_t jvm_read_number(const struct jvm *jvm, struct memory_stream *stream)
{
	unsigned excluded = jvm->version >= 20;
	uint32_t sum = 0;
	for (unsigned i = 0, byte = 255; i < 5 && byte >= 192; i++) {
		byte = stream_byte(stream);
		sum += (byte - excluded) << 6 * i;
	}
	return sum;
}

static bool read_symbol(const struct jvm *jvm, uint64_t symbol, struct name *ret)
{
	size_t length = memory_u16(jvm->memory, symbol + jvm->at.symbol_length);
	length = LESSER(length, sizeof(ret->text) - 1);
	ret->text[length] = '\0';
	return memory_read(jvm->memory, symbol + jvm->at.symbol_body, ret->text, length) &&
	       length && strlen(ret->text) == length;
}

static bool read_pool_symbol(const struct jvm *jvm, uint64_t pool, uint32_t index, struct name *ret)
{
	*ret->text = '\0';
	uint64_t slot = pool + jvm->at.pool_bytes + index * sizeof(uint64_t);
	return index && index < memory_u32(jvm->memory, pool + jvm->at.pool_length) &&
	       read_symbol(jvm, memory_word(jvm->memory, slot), ret);
}

bool jvm_class_name(const struct jvm *jvm, uint64_t class, struct name *ret)
{
	if (!read_symbol(jvm, memory_word(jvm->memory, class + jvm->at.class_name), ret))
		return false;
	/* A hidden class, such as a lambda's, has an address in its name that differs in each run.
	 */
	char *address = strstr(ret->text, "+0x");
	if (address)
		*address = '\0';
	for (char *slash; (slash = strchr(ret->text, '/'));)
		*slash = '.';
	return true;
}

static int32_t read_signed(const struct jvm *jvm, struct memory_stream *stream)
{
	uint32_t value = jvm_read_number(jvm, stream);
	return (int32_t)(value >> 1 ^ -(value & 1));
}

/* The table follows the bytecodes. Its entries say where lines begin, in no certain order. */
static uint32_t line_of(const struct jvm *jvm, uint64_t constant, uint64_t code_bytes,
			uint64_t wanted)
{
	struct memory_stream table = {.memory = jvm->memory,
				      .address = constant + jvm->at.constant_bytes + code_bytes};
	table.end = table.address + LINE_TABLE_MAX_BYTES;
	if (!(memory_u16(jvm->memory, constant + jvm->at.constant_flags) & METHOD_HAS_LINES))
		return 0;
	uint32_t index = 0, line = 0, best_index = 0, best_line = 0;
	for (uint8_t entry; (entry = stream_byte(&table));) {
		index += entry == UINT8_MAX ? (uint32_t)read_signed(jvm, &table) : entry >> 3U;
		line += entry == UINT8_MAX ? (uint32_t)read_signed(jvm, &table) : entry & 7U;
		if (index == wanted)
			return line;
		if (index < wanted && index >= best_index) {
			best_index = index;
			best_line = line;
		}
	}
	return table.has_failed ? 0 : best_line;
}

bool jvm_add_frame(struct jvm *jvm, uint64_t method, int64_t bytecode_index)
{
	struct process_memory *memory = jvm->memory;
	uint64_t constant = memory_word(memory, method + jvm->at.method_constant);
	uint64_t pool = memory_word(memory, constant + jvm->at.constant_pool);
	uint64_t class = memory_word(memory, pool + jvm->at.pool_class);
	uint16_t code_bytes = memory_u16(memory, constant + jvm->at.constant_code_bytes);
	struct name class_name, name, file, function;
	/* A class that was redefined has a newer pool than its old methods have. */
	uint64_t present_pool = memory_word(memory, class + jvm->at.class_pool);
	if (!class || memory_word(memory, present_pool + jvm->at.pool_class) != class ||
	    bytecode_index > code_bytes || !jvm_class_name(jvm, class, &class_name) ||
	    !read_pool_symbol(jvm, pool, memory_u16(memory, constant + jvm->at.constant_name),
			      &name))
		return false;
	read_pool_symbol(jvm, pool, memory_u16(memory, pool + jvm->at.pool_source_file), &file);
	snprintf(function.text, sizeof(function.text), "%s.%s", class_name.text, name.text);
	site_add_frame(&jvm->sites, function.text, file.text,
		       bytecode_index < 0
			       ? 0
			       : line_of(jvm, constant, code_bytes, (uint64_t)bytecode_index));
	return true;
}

static uint64_t widen(const struct jvm *jvm, uint64_t narrow, uint64_t base_at, uint64_t shift_at)
{
	return narrow ? memory_word(jvm->memory, base_at) +
				(narrow << memory_u32(jvm->memory, shift_at) % 32)
		      : 0;
}

uint64_t jvm_class_of(const struct jvm *jvm, uint64_t object)
{
	if (!object || !jvm->has_short_classes)
		return memory_word(jvm->memory, object + 8);
	return widen(jvm,
		     jvm->has_compact_headers
			     ? memory_word(jvm->memory, object) >> COMPACT_CLASS_SHIFT
			     : memory_u32(jvm->memory, object + 8),
		     jvm->at.class_base, jvm->at.class_shift);
}

uint64_t jvm_reference_at(const struct jvm *jvm, uint64_t address)
{
	return jvm->has_short_references ? widen(jvm, memory_u32(jvm->memory, address),
						 jvm->at.reference_base, jvm->at.reference_shift)
					 : memory_word(jvm->memory, address);
}

struct field {
	uint32_t name_index, offset;
};

/* In 17, each is six numbers of 16 bits, and the last two hold the offset above a tag. */
static struct field next_old_field(struct memory_stream *fields)
{
	uint16_t numbers[6];
	memory_read(fields->memory, fields->address, numbers, sizeof(numbers));
	fields->address += sizeof(numbers);
	return (struct field){numbers[1], ((uint32_t)numbers[5] << 16 | numbers[4]) >> 2};
}

/* The flags that say that another number follows. */
#define FIELD_HAS_EXTRAS 0x15

static struct field next_field(const struct jvm *jvm, struct memory_stream *fields)
{
	uint32_t numbers[5];
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		numbers[i] = jvm_read_number(jvm, fields);
	for (int i = __builtin_popcount(numbers[4] & FIELD_HAS_EXTRAS); i > 0; i--)
		jvm_read_number(jvm, fields);
	return (struct field){numbers[0], numbers[2]};
}

static uint32_t declared_offset(const struct jvm *jvm, uint64_t class, const char *name)
{
	struct process_memory *memory = jvm->memory;
	struct memory_stream fields = {
		.memory = memory,
		.address = memory_word(memory, class + jvm->at.class_fields) + ARRAY_DATA,
		.end = UINT64_MAX};
	bool is_old = jvm->at.class_field_count;
	uint32_t count = is_old ? memory_u16(memory, class + jvm->at.class_field_count)
				: jvm_read_number(jvm, &fields);
	/* Then comes the number of those that the JVM has added. */
	if (!is_old)
		jvm_read_number(jvm, &fields);
	uint64_t pool = memory_word(memory, class + jvm->at.class_pool);
	struct name found;
	for (uint32_t i = 0; i < LESSER(count, FIELDS_MAX); i++) {
		struct field field = is_old ? next_old_field(&fields) : next_field(jvm, &fields);
		if (read_pool_symbol(jvm, pool, field.name_index, &found) &&
		    strcmp(found.text, name) == 0)
			return field.offset;
	}
	return 0;
}

uint64_t jvm_field(struct jvm *jvm, uint64_t object, const char *class_name, const char *name)
{
	uint64_t class = jvm_class_of(jvm, object), key = hash_text(class, name);
	uint32_t offset = idmap_get(&jvm->field_offsets, key);
	struct name found;
	for (int i = 0;
	     offset == NO_INDEX && i < SUPERCLASSES_MAX && jvm_class_name(jvm, class, &found);
	     i++) {
		if (strcmp(found.text, class_name) == 0)
			offset = declared_offset(jvm, class, name);
		class = memory_word(jvm->memory, class + jvm->at.class_super);
	}
	if (!offset || offset == NO_INDEX)
		return 0;
	if (jvm->field_offsets.count < FIELDS_KEPT_MAX)
		(void)idmap_put(&jvm->field_offsets, key, offset);
	return object + offset;
}

bool jvm_string(struct jvm *jvm, uint64_t object, struct name *ret)
{
	uint64_t array = jvm_reference_at(jvm, jvm_field(jvm, object, "java.lang.String", "value"));
	bool is_wide = memory_u8(jvm->memory, jvm_field(jvm, object, "java.lang.String", "coder"));
	uint64_t length_at = jvm->has_compact_headers ? 8 : jvm->has_short_classes ? 12 : 16;
	uint64_t data_at = jvm->version < 25 ? ROUND_UP(length_at + 4, 8) : length_at + 4;
	struct name class;
	return jvm_class_name(jvm, jvm_class_of(jvm, array), &class) &&
	       strcmp(class.text, "[B") == 0 &&
	       memory_append_text(jvm->memory, array + data_at,
				  memory_u32(jvm->memory, array + length_at) >> is_wide,
				  is_wide ? 2 : 1, ret);
}
