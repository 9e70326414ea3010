#include "cache_text.h"

#include "idmap.h"

#include <inttypes.h>
#include <stdio.h>

#define BASE_HEADER "#lookback:code_base=x"
#define PLACE_LETTERS IDENTIFIER_LETTERS ".+()"
#define ARGUMENT_LETTERS IDENTIFIER_LETTERS " =%$@+-()\\/:.[]"
#define HEADER_LETTERS IDENTIFIER_LETTERS " =%$@+-\\/:.[]>*?;"

static const char *next_line(const char *line)
{
	line = strchrnul(line, '\n');
	return line + (*line != '\0');
}

static bool is_header(const char *line)
{
	return *line == '#' || *line == '%';
}

/* "GROUP" `between` "EVENT" `after`. It leaves the entry alone if that is not what is there. */
static bool take_names(struct cache_entry *entry, const char *text, char between, char after)
{
	struct words group = {.text = text, .length = strcspn(text, ":/= \n")},
		     event = {text + group.length + 1};
	if (text[group.length] != between)
		return false;
	event.length = strcspn(event.text, ":/= \n");
	if (event.text[event.length] != after || group.length >= PROBE_NAME_BYTES ||
	    event.length >= PROBE_NAME_BYTES)
		return false;
	entry->group = group;
	entry->event = event;
	return true;
}

bool cache_entry_next(const char **text, struct cache_entry *ret)
{
	const char *header = *text;
	while (*header && !is_header(header))
		header = next_line(header);
	const char *lines = next_line(header), *end = lines;
	while (*end && !is_header(end))
		end = next_line(end);
	*text = end;
	if (!*header)
		return false;
	*ret = (struct cache_entry){.header = {header, (size_t)(lines - header)},
				    .lines = {lines, (size_t)(end - lines)},
				    .group = {""},
				    .event = {""},
				    .is_marker = *header == '%'};
	ret->is_named = take_names(ret, header + 1, ':', '=');
	if (!ret->is_named && ret->lines.length > 2)
		take_names(ret, lines + 2, '/', ' ');
	return true;
}

static bool is_made_of(struct words words, const char *letters)
{
	return strspn(words.text, letters) >= words.length;
}

static bool is_plain_path(struct words path)
{
	for (size_t i = 0; i < path.length; i++)
		if ((uint8_t)path.text[i] <= ' ' || path.text[i] == '#' || path.text[i] == 0x7f)
			return false;
	return true;
}

int cache_line_next(struct words *lines, struct cache_line *ret)
{
	if (!lines->length)
		return 0;
	const char *line = lines->text, *next = next_line(line),
		   *end = line + strcspn(line, "\r\n");
	*lines = (struct words){.text = next, .length = lines->length - (size_t)(next - line)};
	struct cache_entry names;
	if (end - line < 2 || end - line > CACHE_LINE_MAX_BYTES || !strchr("pr", *line) ||
	    line[1] != ':' || !take_names(&names, line + 2, '/', ' ') ||
	    !is_identifier(names.group.text, names.group.length) ||
	    !is_identifier(names.event.text, names.event.length))
		return -1;
	const char *point = names.event.text + names.event.length + 1,
		   *arguments = point + strcspn(point, " \r\n");
	const char *colon = memrchr(point, ':', (size_t)(arguments - point)),
		   *place = colon ? colon + 1 : point;
	*ret = (struct cache_line){.is_return = *line == 'r',
				   .path = {point, colon ? (size_t)(colon - point) : 0},
				   .place = {place, (size_t)(arguments - place)},
				   .arguments = {arguments, (size_t)(end - arguments)}};
	return ret->place.length && is_plain_path(ret->path) &&
			       (*point == '/' || is_made_of(ret->path, IDENTIFIER_LETTERS)) &&
			       is_made_of(ret->place, PLACE_LETTERS) &&
			       is_made_of(ret->arguments, ARGUMENT_LETTERS)
		       ? 1
		       : -1;
}

bool cache_entry_is_sound(const struct cache_entry *entry)
{
	struct words lines = entry->lines;
	struct cache_line line;
	int r;
	while ((r = cache_line_next(&lines, &line)) > 0)
		continue;
	return r == 0 &&
	       (entry->lines.length ||
		strncmp(entry->header.text, BASE_HEADER, strlen(BASE_HEADER)) == 0) &&
	       entry->header.length > 2 && entry->header.length <= CACHE_LINE_MAX_BYTES &&
	       is_identifier(entry->group.text, entry->group.length) &&
	       is_identifier(entry->event.text, entry->event.length) &&
	       is_made_of((struct words){.text = entry->header.text + 1,
					 .length = entry->header.length - 2},
			  HEADER_LETTERS);
}

struct line_path line_path_of(const char *path)
{
	struct line_path plain;
	snprintf(plain.text, sizeof(plain.text), "%s", path);
	for (char *at = plain.text; *at; at++)
		if (!is_plain_path((struct words){.text = at, .length = 1}))
			*at = '?';
	return plain;
}

/* A program's group comes from its file's name, which may change, so the key leaves it out. */
static uint64_t key_of(const struct cache_entry *entry)
{
	if (!entry->is_named)
		return hash_bytes(0, entry->header.text, entry->header.length);
	bool is_usual = strncmp(entry->group.text, KERNEL_GROUP, strlen(KERNEL_GROUP)) == 0;
	return hash_bytes(is_usual ? 1 : hash_bytes(2, entry->group.text, entry->group.length),
			  entry->event.text, entry->event.length);
}

static size_t count_arguments(const struct cache_entry *entry)
{
	size_t count = 0;
	for (size_t i = 0; i < entry->lines.length; i++)
		count += entry->lines.text[i] == '=';
	return count;
}

/* Whether the new entry would lose arguments, as one made from a stripped file does. A header lists
 * the arguments that were asked for and available. */
static bool is_poorer(const struct cache_entry *new, const struct cache_entry *old)
{
	if (memchr(new->header.text, ' ', new->header.length) && !new->is_marker)
		return false;
	return count_arguments(new) < count_arguments(old) ||
	       (!new->is_marker &&memchr(old->header.text, ' ', old->header.length));
}

static void append_entry(const struct cache_entry *entry, const char *path, struct bytes *text)
{
	bytes_append(text, entry->header.text, entry->header.length);
	struct words lines = entry->lines;
	struct cache_line line;
	for (const char *done = lines.text; lines.length; done = lines.text) {
		if (cache_line_next(&lines, &line) > 0 && path && *line.path.text == '/') {
			bytes_append(text, done, (size_t)(line.path.text - done));
			bytes_append(text, path, strlen(path));
			done = line.path.text + line.path.length;
		}
		bytes_append(text, done, (size_t)(lines.text - done));
	}
	if (text->size && !text->failed && text->data[text->size - 1] != '\n')
		bytes_append(text, "\n", 1);
}

void cache_text_add_base(struct bytes *text, uint64_t code_base)
{
	bytes_printf(text, BASE_HEADER "%" PRIx64 "\n", code_base);
}

bool cache_text_base(const char *text, uint64_t *ret)
{
	const char *entry = strstr(text, BASE_HEADER);
	*ret = entry ? strtoull(entry + strlen(BASE_HEADER), NULL, 16) : 0;
	return entry;
}

void cache_text_merge(const char *old, const char *new, const struct build *build,
		      struct bytes *merged)
{
	AUTO_VEC VEC(struct cache_entry) entries = {0};
	AUTO_VALUE(idmap_clear) struct idmap by_key = {0};
	uint64_t old_base, new_base;
	bool has_moved = cache_text_base(old, &old_base) && cache_text_base(new, &new_base) &&
			 old_base != new_base;
	const char *texts[] = {has_moved ? "" : old, new};
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		for (struct cache_entry entry; cache_entry_next(&texts[i], &entry);) {
			uint64_t key = key_of(&entry);
			struct cache_entry *known =
				i ? vec_at(&entries, idmap_get(&by_key, key)) : NULL;
			if (known && !is_poorer(&entry, known))
				*known = entry;
			else if (!known)
				merged->failed |= !idmap_push(&by_key, key, &entries, entry);
		}
	}
	struct line_path path = line_path_of(build->path);
	vec_each(entry, &entries)
		append_entry(entry, build_kind(build) == BUILD_USER ? path.text : NULL, merged);
	bytes_printf(merged, "%s", "");
}
