#include "probe_set.h"

#include "fetch.h"
#include "idmap.h"
#include "units.h"

#include <fnmatch.h>
#include <stdio.h>

/* Bounds the memory of the chosen probes. A line of ten bytes takes some 300, and a walk of its
 * header. */
#define SET_MAX_BYTES (512 * MIB)

bool fetched_next(const char **arguments, struct fetched *ret)
{
	const char *word = *arguments + strspn(*arguments, " "), *end = word + strcspn(word, " ");
	const char *equals = memchr(word, '=', (size_t)(end - word)),
		   *fetch = equals ? equals + 1 : word;
	const char *colon = memchr(fetch, ':', (size_t)(end - fetch));
	*ret = (struct fetched){
		.name = {word, equals ? (size_t)(equals - word) : 0},
		.fetch = {fetch, (size_t)((colon ? colon : end) - fetch)},
		.type = {colon ? colon + 1 : end, colon ? (size_t)(end - colon - 1) : 0}};
	for (const char *at = fetch; at < fetch + ret->fetch.length; at++)
		ret->pointers += *at == '(' && strncmp(at, "(%sp)", 5) != 0;
	*arguments = end;
	return end > word;
}

/* The kernel lets several places share an event only if their signatures are the same. */
static uint64_t signature_of(const struct probe *probe)
{
	uint64_t hash = probe->is_return;
	const char *rest = probe->arguments;
	for (struct fetched each; fetched_next(&rest, &each);)
		hash = hash_bytes(
			hash_bytes(hash + each.pointers, each.name.text, each.name.length),
			each.type.text, each.type.length);
	return hash;
}

static struct probe_name name_of(struct words words)
{
	struct probe_name name;
	*(char *)mempcpy(name.text, words.text, words.length) = '\0';
	return name;
}

/* The header's plain words that the line does not fetch. */
static char *list_absent(const struct cache_entry *entry, const struct probe *probe)
{
	AUTO_VALUE(bytes_clear) struct bytes absent = {0};
	bytes_printf(&absent, "%s", "");
	const char *end = entry->header.text + entry->header.length;
	for (const char *word = entry->header.text;
	     (word = memchr(word, ' ', (size_t)(end - word)));) {
		int length = (int)strcspn(++word, " \r\n");
		if (is_identifier(word, (size_t)length) &&
		    !words_have(probe->arguments, word, (size_t)length))
			bytes_printf(&absent, " %.*s", length, word);
	}
	if (probe->is_return && !*probe->arguments &&
	    memmem(entry->header.text, entry->header.length, "$retval", 7))
		bytes_printf(&absent, " retval");
	return absent.failed ? NULL : (char *)TAKE(absent.data);
}

static void probe_clear(struct probe *probe)
{
	free(probe->place);
	free(probe->arguments);
	free(probe->absent);
}

static bool add_entry(struct probe_set *set, const struct cache_entry *entry)
{
	AUTO_VALUE(idmap_clear) struct idmap variants = {0};
	struct words lines = entry->lines;
	struct cache_line line;
	for (int r; set->bytes <= SET_MAX_BYTES && (r = cache_line_next(&lines, &line));) {
		if (r < 0)
			continue;
		set->bytes += sizeof(struct probe) + line.place.length + line.arguments.length +
			      entry->header.length;
		bool is_in_module = line.path.length && *line.path.text != '/';
		if (is_in_module)
			snprintf(set->module, sizeof(set->module), "%.*s", (int)line.path.length,
				 line.path.text);
		const char *place = is_in_module ? line.path.text : line.place.text;
		struct probe probe = {
			.group = name_of(entry->group),
			.name = name_of(entry->event),
			.is_return = line.is_return,
			.is_marker = entry->is_marker,
			.place = strndup(place, (size_t)(line.arguments.text - place)),
			.arguments = strndup(line.arguments.text, line.arguments.length)};
		probe.absent = probe.arguments ? list_absent(entry, &probe) : NULL;
		uint64_t signature = probe.absent ? signature_of(&probe) : 0;
		uint32_t variant = idmap_get(&variants, signature);
		probe.is_first = variant == NO_INDEX;
		variant = probe.is_first ? (uint32_t)variants.count : variant;
		char suffix[16] = "";
		if (variant)
			snprintf(suffix, sizeof(suffix), "__%u", variant + 1);
		probe.event = probe_name_of(probe.name.text, suffix);
		if (!probe.place || !probe.absent || !idmap_put(&variants, signature, variant) ||
		    !vec_push(&set->all, probe)) {
			probe_clear(&probe);
			return false;
		}
	}
	return true;
}

static bool is_return(const struct cache_entry *entry)
{
	return entry->lines.length && *entry->lines.text == 'r';
}

static bool is_chosen(const struct cache_entry *entry, const struct probe_choice *choice,
		      bool is_wildcard)
{
	const char *event = choice->event.text, *group = choice->group.text;
	if (is_wildcard ? fnmatch(event, name_of(entry->event).text, 0) != 0 ||
				  (is_return(entry) && !choice->with_returns &&
				   !strstr(event, RETURN_SUFFIX))
			: strncmp(event, entry->event.text, entry->event.length) != 0 ||
				  event[entry->event.length])
		return false;
	struct probe_name own = name_of(entry->group);
	return is_identifier(entry->event.text, entry->event.length) &&
	       is_identifier(own.text, entry->group.length) &&
	       (!*group || fnmatch(group, own.text, 0) == 0 ||
		(entry->is_marker && entry->group.length > strlen(SDT_GROUP_PREFIX) &&
		 fnmatch(group, own.text + strlen(SDT_GROUP_PREFIX), 0) == 0));
}

int probe_set_select(struct probe_set *set, const char *text, const struct probe_choice *choice,
		     struct error *err)
{
	bool is_wildcard = strpbrk(choice->event.text, "*?["), has_memory = true;
	AUTO_VEC VEC(struct cache_entry) chosen = {0};
	AUTO_VALUE(idmap_clear) struct idmap by_name = {0};
	for (struct cache_entry entry; has_memory && cache_entry_next(&text, &entry);) {
		if (!is_chosen(&entry, choice, is_wildcard))
			continue;
		/* perf may have cached the same function. The later is the newer, as in perf's own
		 * file. */
		uint64_t key = hash_bytes(
			entry.is_marker ? hash_bytes(0, entry.group.text, entry.group.length) : 0,
			entry.event.text, entry.event.length);
		struct cache_entry *known = vec_at(&chosen, idmap_get(&by_name, key));
		if (known && (entry.is_named || !known->is_named))
			*known = entry;
		else if (!known)
			has_memory = idmap_push(&by_name, key, &chosen, entry);
	}
	vec_each(entry, &chosen)
		has_memory = has_memory && add_entry(set, entry);
	if (set->bytes > SET_MAX_BYTES)
		return fail(err, -E2BIG, "the cached probes that match %s would take more than %s",
			    choice->event.text, size_text(SET_MAX_BYTES).text);
	return has_memory ? 0 : fail_memory(err);
}

void probe_set_clear(struct probe_set *set)
{
	vec_each(probe, &set->all)
		probe_clear(probe);
	vec_clear(&set->all);
	*set = (struct probe_set){0};
}

void probe_write(const struct probe *probe, const char *group, const char *path, struct bytes *line)
{
	bytes_printf(line, "%c:%s/%s %s%s%s%s", probe->is_return ? 'r' : 'p',
		     group ? group : probe->group.text, probe->event.text, path ? path : "",
		     path ? ":" : "", probe->place, probe->arguments);
}
