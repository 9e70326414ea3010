/* Reads V8's strings, functions and scripts. */
#include "v8.h"

#include "units.h"

#define TAG_OF_OBJECT 1
#define MAP_TYPE 12
#define ARRAY_LENGTH 8
#define ARRAY_DATA 16
#define TABLE_MAX_BYTES 65536

#define STRING_TYPE_END 128
#define STRING_FORM_BITS 7
#define STRING_IS_NARROW 8
#define STRING_HAS_NO_DATA_POINTER 16
#define STRING_LENGTH 12
#define STRING_PIECES_MAX 32
enum { STRING_PLAIN, STRING_JOINED, STRING_EXTERNAL, STRING_SLICE, STRING_FORWARDED = 5 };

#define SCRIPT_SOURCE 8
#define SCRIPT_NAME 16
#define SCRIPT_FIRST_LINE 24
#define SOURCE_MAX_BYTES (32 * MIB)
#define LINES_KEPT_MAX (1 << 20)
#define SCRIPTS_KEPT_MAX 4096

/* With more, a scope keeps the names of its variables in a table of their own. */
#define INLINED_VARIABLES_MAX 74

uint64_t v8_field(const struct v8 *v8, uint64_t object, uint64_t offset)
{
	return object % 8 == TAG_OF_OBJECT
		       ? memory_word(v8->memory, object - TAG_OF_OBJECT + offset)
		       : 0;
}

uint32_t v8_small_field(const struct v8 *v8, uint64_t object, uint64_t offset)
{
	return memory_u32(v8->memory, object - TAG_OF_OBJECT + offset);
}

/* A small integer lies in the upper half of its word. */
static uint32_t integer_of(uint64_t word)
{
	return (uint32_t)(word >> 32);
}

/* Newer versions have the length of an array as a plain number. */
static uint32_t length_of(const struct v8 *v8, uint64_t array)
{
	uint64_t word = v8_field(v8, array, ARRAY_LENGTH);
	return (uint32_t)word ?: integer_of(word);
}

uint32_t v8_type_of(const struct v8 *v8, uint64_t object)
{
	uint64_t map = v8_field(v8, object, 0);
	return v8_field(v8, map, 0) % 8 == TAG_OF_OBJECT
		       ? memory_u16(v8->memory, map - TAG_OF_OBJECT + MAP_TYPE)
		       : UINT32_MAX;
}

uint64_t v8_element(const struct v8 *v8, uint64_t array, uint64_t index)
{
	uint64_t word =
		index < length_of(v8, array) ? v8_field(v8, array, ARRAY_DATA + 8 * index) : 0;
	/* A weak reference has the next bit set too. */
	return word & TAG_OF_OBJECT ? word & ~2ULL : word;
}

struct memory_stream v8_bytes_of(const struct v8 *v8, uint64_t array)
{
	uint64_t start = array - TAG_OF_OBJECT + ARRAY_DATA, length = length_of(v8, array);
	return (struct memory_stream){v8->memory, start, start + LESSER(length, TABLE_MAX_BYTES)};
}

uint64_t v8_read_number(struct memory_stream *table)
{
	uint64_t bits = 0;
	for (unsigned shift = 0, byte = 128; (byte & 128) && shift < 64; shift += 7) {
		byte = stream_byte(table);
		bits |= (uint64_t)(byte & 127) << shift;
	}
	return bits;
}

uint64_t v8_position_at(const struct v8 *v8, uint64_t table, uint64_t code_offset)
{
	struct memory_stream stream = v8_bytes_of(v8, table);
	/* The entry for the function's own start is at -1. */
	uint64_t position = V8_NO_POSITION, next_offset = 0;
	while (stream_has_more(&stream)) {
		/* The lowest bits say whether a statement begins there, and if a debugger can stop.
		 */
		next_offset += v8_read_number(&stream) >> (v8->at.major >= 14 ? 2 : 1);
		if (next_offset > code_offset + 1)
			break;
		uint64_t change = v8_read_number(&stream);
		position += change >> 1 ^ -(change & 1);
	}
	return stream.has_failed ? V8_NO_POSITION : position;
}

struct characters {
	uint64_t address, length;
	unsigned bytes; /* of each; 0 if they do not lie in one piece */
};

static struct characters characters_of(const struct v8 *v8, uint64_t string)
{
	struct characters found = {.length = v8_small_field(v8, string, STRING_LENGTH)};
	uint64_t skipped = 0;
	for (int i = 0; i < STRING_PIECES_MAX; i++) {
		uint32_t type = v8_type_of(v8, string), form = type & STRING_FORM_BITS;
		if (type >= STRING_TYPE_END ||
		    skipped + found.length > v8_small_field(v8, string, STRING_LENGTH) ||
		    (form == STRING_EXTERNAL && (type & STRING_HAS_NO_DATA_POINTER)))
			break;
		if (form == STRING_PLAIN || form == STRING_EXTERNAL) {
			found.bytes = type & STRING_IS_NARROW ? 1 : 2;
			found.address = skipped * found.bytes +
					(form == STRING_PLAIN ? string - TAG_OF_OBJECT + 16
							      : v8_field(v8, string, 24));
			break;
		}
		/* All other forms begin with another string. */
		skipped += form == STRING_SLICE ? integer_of(v8_field(v8, string, 24)) : 0;
		string = v8_field(v8, string, 16);
	}
	return found;
}

static bool read_string(const struct v8 *v8, uint64_t string, struct name *ret)
{
	uint64_t pending[STRING_PIECES_MAX] = {string};
	*ret->text = '\0';
	for (size_t count = 1, i = 0; i < STRING_PIECES_MAX; i++) {
		string = pending[--count];
		uint32_t type = v8_type_of(v8, string);
		struct characters piece = characters_of(v8, string);
		if (!piece.bytes && type < STRING_TYPE_END &&
		    (type & STRING_FORM_BITS) == STRING_JOINED && count + 2 <= STRING_PIECES_MAX) {
			pending[count++] = v8_field(v8, string, 24);
			pending[count++] = v8_field(v8, string, 16);
		} else if (!piece.bytes || !memory_append_text(v8->memory, piece.address,
							       piece.length, piece.bytes, ret)) {
			break;
		}
		if (!count)
			return *ret->text;
	}
	*ret->text = '\0';
	return false;
}

void v8_forget_scripts(struct v8 *v8)
{
	vec_each(script, &v8->scripts)
		vec_clear(&script->line_ends);
	vec_clear(&v8->scripts);
	idmap_clear(&v8->script_by_address);
	v8->line_count = 0;
}

/* V8 finds the lines only once an error needs them, so this goes through the source itself. */
static bool find_line_ends(struct v8 *v8, struct characters source, struct v8_script *script)
{
	uint8_t piece[8 * MEMORY_BLOCK_BYTES];
	uint64_t bytes = source.length * source.bytes;
	uint16_t previous = 0, character = 0;
	for (uint64_t done = 0; done < bytes; done += sizeof(piece)) {
		size_t size = LESSER(bytes - done, sizeof(piece));
		if (bytes > SOURCE_MAX_BYTES || script->line_ends.count > LINES_KEPT_MAX ||
		    !memory_read(v8->memory, source.address + done, piece, size))
			return false;
		for (size_t i = 0; i < size; i += source.bytes, previous = character) {
			character = piece[i] | (source.bytes > 1 ? piece[i + 1] << 8 : 0);
			bool ends = character == '\r' || (character == '\n' && previous != '\r') ||
				    character == 0x2028 || character == 0x2029;
			if (ends &&
			    !vec_push(&script->line_ends, (uint32_t)((done + i) / source.bytes)))
				return false;
		}
	}
	return source.bytes;
}

static uint32_t line_in(struct v8 *v8, uint64_t object, uint32_t offset)
{
	struct characters source = characters_of(v8, v8_field(v8, object, SCRIPT_SOURCE));
	uint64_t key = hash_words((const uint64_t[]){object, source.address, source.length}, 3);
	if (idmap_get(&v8->script_by_address, key) == NO_INDEX) {
		if (v8->line_count > LINES_KEPT_MAX || v8->scripts.count > SCRIPTS_KEPT_MAX)
			v8_forget_scripts(v8);
		struct v8_script new = {0};
		new.has_lines = find_line_ends(v8, source, &new);
		v8->line_count += new.line_ends.count;
		if (vec_push(&v8->scripts, new))
			(void)idmap_put(&v8->script_by_address, key,
					(uint32_t)v8->scripts.count - 1);
		else
			vec_clear(&new.line_ends);
	}
	const struct v8_script *script =
		vec_at(&v8->scripts, idmap_get(&v8->script_by_address, key));
	if (!script || !script->has_lines || offset > source.length)
		return 0;
	return integer_of(v8_field(v8, object, SCRIPT_FIRST_LINE)) + 1 +
	       (uint32_t)bisect(i, 0, script->line_ends.count, script->line_ends.items[i] < offset);
}

/*
 * After its variables, a function's scope has its name, a slot, and the name that was inferred for
 * it. Where it begins in the source follows those, or from 13 on precedes the variables. Returns
 * that.
 */
static uint32_t read_scope(const struct v8 *v8, uint64_t scope, struct name *name)
{
	uint64_t variables = integer_of(v8_field(v8, scope, 8 + 2 * 8));
	uint64_t at = 8 + 8 * (v8->at.scope_first_variable + variables +
			       (variables > INLINED_VARIABLES_MAX ? 1 : variables));
	if (!read_string(v8, v8_field(v8, scope, at), name))
		read_string(v8, v8_field(v8, scope, at + 2 * 8), name);
	uint64_t start = v8_field(v8, scope, v8->at.major >= 13 ? 8 + 3 * 8 : at + 3 * 8);
	return (uint32_t)start ? UINT32_MAX : integer_of(start);
}

bool v8_add_frame(struct v8 *v8, uint64_t shared, uint64_t position)
{
	if (v8_type_of(v8, shared) != v8->at.shared_type)
		return false;
	struct name function, file = {""};
	uint64_t named = v8_field(v8, shared, v8->at.shared_name);
	uint32_t offset = UINT32_MAX;
	if (v8_type_of(v8, named) == v8->at.scope_type)
		offset = read_scope(v8, named, &function);
	else
		read_string(v8, named, &function);
	/* Its lowest bit marks a place in V8's own source. The offset counts from 1. */
	uint32_t packed = (uint32_t)position & INT32_MAX;
	if (packed && !(packed & 1))
		offset = packed / 2 - 1;
	uint64_t script = v8_field(v8, shared, v8->at.shared_name + 16);
	bool has_script = v8_type_of(v8, script) == v8->at.script_type;
	if (has_script)
		read_string(v8, v8_field(v8, script, SCRIPT_NAME), &file);
	/* The rest of such an address is the source itself. */
	if (strncmp(file.text, "data:", 5) == 0)
		file.text[5] = '\0';
	site_add_frame(&v8->sites, *function.text ? function.text : "(anonymous)", file.text,
		       has_script && *file.text ? line_in(v8, script, offset) : 0);
	return true;
}
