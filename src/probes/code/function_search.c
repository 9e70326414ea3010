#include "function_search.h"

#include "debug_files.h"
#include "demangle.h"
#include "elf_functions.h"
#include "go_table.h"
#include "suggestion.h"

enum match { MATCH_NONE, MATCH_END, MATCH_WHOLE };

struct search {
	const char *typed;
	char *wanted; /* as a source name */
	struct found_functions *found;
	enum match best;
	char *name, *tied; /* two source names that match that well */
	struct suggestion suggestion;
	char *suggested;
	bool found_resolver, found_in_go_table, lacks_memory;
};

static void search_clear(struct search *search)
{
	free(search->wanted);
	free(search->name);
	free(search->tied);
	free(search->suggested);
}

static void add_address(struct search *search, addresses *list, uint64_t offset)
{
	uint64_t address;
	if (list->count <= FOUND_FUNCTIONS_MAX &&
	    elf_address_of(&search->found->binary.file, offset, &address) &&
	    !addresses_have(list, address))
		search->lacks_memory |= !vec_push(list, address);
}

/* Whether the text begins with the name, and goes on with nothing or with one of `next`. */
static bool begins_with(const char *text, const char *name, const char *next)
{
	return strncmp(text, name, strlen(name)) == 0 && strchr(next, text[strlen(name)]);
}

static enum match match_of(const struct search *search, const char *symbol, const char *name)
{
	if (begins_with(symbol, search->typed, "@"))
		return MATCH_WHOLE;
	/* Parameters or generic arguments choose among the functions of one name. */
	if (strpbrk(search->typed, "(<[")) {
		AUTO_FREE char *whole = demangle(symbol);
		/* A template's name begins with its result's type. */
		const char *at = whole ? strstr(whole, search->typed) : NULL;
		if (whole)
			return at && (at == whole || at[-1] == ' ') &&
					       begins_with(at, search->typed, "([ ")
				       ? MATCH_WHOLE
				       : MATCH_NONE;
	}
	size_t length = strlen(name), wanted = strlen(search->wanted);
	if (length < wanted || strcmp(name + length - wanted, search->wanted) != 0)
		return MATCH_NONE;
	if (length == wanted)
		return MATCH_WHOLE;
	return strchr(":./", name[length - wanted - 1]) ? MATCH_END : MATCH_NONE;
}

static void take_match(struct search *search, enum match match, const char *name)
{
	if (match > search->best) {
		search->best = match;
		search->found->starts.count = search->found_resolver = 0;
		free(TAKE(search->name));
		free(TAKE(search->tied));
	}
	if (!search->name)
		search->lacks_memory |= !(search->name = strdup(name));
	else if (!search->tied && strcmp(search->name, name) != 0)
		search->tied = strdup(name);
}

static void consider(void *context, const struct elf_function *function)
{
	struct search *search = context;
	/* A piece that a compiler has split off a function is not itself a call of that function.
	 */
	const char *cold = strstr(function->name, ".cold");
	if (cold && cold[5] && (cold[5] != '.' || !strchr("0123456789", cold[6])))
		cold = NULL;
	if (!cold && strstr(function->name, ".part."))
		return;
	AUTO_FREE char *symbol =
		strndup(function->name, cold ? (size_t)(cold - function->name) : SIZE_MAX);
	AUTO_FREE char *name = symbol ? source_name(symbol) : NULL;
	search->lacks_memory |= !name;
	enum match match = name ? match_of(search, symbol, name) : MATCH_NONE;
	if (match && cold) {
		add_address(search, &search->found->cold_parts, function->offset);
	} else if (match && match >= search->best) {
		take_match(search, match, name);
		search->found_resolver |= function->is_resolver;
		add_address(search, &search->found->starts, function->offset);
	} else if (name) {
		suggestion_consider(&search->suggestion, name);
		if (search->suggestion.best == name) {
			free(search->suggested);
			search->suggested = TAKE(name);
		}
	}
}

/* A stripped program's static functions may still be known to the probe cache. */
static int search_cache(struct search *search, const struct probe_options *cache, struct error *err)
{
	struct found_functions *found = search->found;
	struct probe_request request = {.choice = {.event = probe_name_of(search->typed, "")},
					.binary = found->binary.file_path,
					.typed = search->typed};
	AUTO_VALUE(resolved_clear) struct resolved resolved = {0};
	int r = probe_resolve(&request, cache, USE_RECORDING, &resolved, err);
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	found->warning = resolved.warning;
	vec_each(probe, &resolved.set.all)
		if (!probe->is_marker)
			add_address(search, &found->starts, strtoull(probe->place, NULL, 0));
	return 0;
}

static void consider_go(void *context, const struct go_function *function)
{
	struct search *search = context;
	struct found_functions *found = search->found;
	search->found_in_go_table |= addresses_have(&found->starts, function->address);
	if (strcmp(function->name, "runtime.gopanic") == 0 ||
	    strcmp(function->name, "runtime.Goexit") == 0)
		search->lacks_memory |= !vec_push(&found->go_unwinders, function->address);
}

static int check_matches(const struct search *search, const char *binary, struct error *err)
{
	const char *name = search->typed;
	size_t count = search->found->starts.count;
	if (search->lacks_memory)
		return fail_memory(err);
	if (search->best == MATCH_END && search->tied)
		return fail(err, -ENOTUNIQ, "%s may be %s or %s in %s; give more of its name", name,
			    search->name, search->tied, binary);
	if (search->found_resolver)
		return fail(err, -EOPNOTSUPP,
			    "%s only chooses a function when %s loads; name that one", name,
			    binary);
	if (count > FOUND_FUNCTIONS_MAX)
		return fail(err, -E2BIG,
			    "over %d functions in %s are called %s; give its parameters too",
			    FOUND_FUNCTIONS_MAX, binary, name);
	if (!count && search->suggested)
		return fail(err, -ENOENT, "%s has no function %s; did you mean %s?", binary, name,
			    search->suggested);
	if (!count)
		return fail(
			err, -ENOENT,
			"%s has no function %s; it may be inlined, or need the debug package or `lookback probe cache`",
			binary, name);
	return 0;
}

int functions_search(const char *binary, const char *name, const struct probe_options *cache,
		     struct found_functions *found, struct error *err)
{
	int r = binary_open(binary, &found->binary, err);
	if (r < 0)
		return r;
	if (found->binary.kind != BUILD_USER)
		return fail(err, -ENOEXEC,
			    "%s is no program or library; for the kernel, use -e probe:NAME",
			    binary);
	AUTO_VALUE(search_clear)
	struct search search = {.typed = name,
				.wanted = source_name(name),
				.found = found,
				.suggestion = {.typed = name}};
	if (!search.wanted)
		return fail_memory(err);
	elf_file_open_debug(&found->binary.file, (uint32_t)getpid(), &found->debug);
	elf_each_function(&found->binary.file, &found->debug, consider, &search);
	r = found->starts.count ? 0 : search_cache(&search, cache, err);
	if (r < 0)
		return r;
	go_each_function(&found->binary.file, consider_go, &search);
	if (!search.found_in_go_table)
		found->go_unwinders.count = 0;
	/* Only Go's names have dots. Its calls are told apart by goroutine, which needs its table.
	 */
	if (!search.found_in_go_table && search.name && strchr(search.name, '.') &&
	    elf_section(&found->binary.file, ".go.buildinfo"))
		return fail(
			err, -EOPNOTSUPP,
			"%s is a Go program whose table of functions is not understood; it takes Go 1.18 or later",
			binary);
	return check_matches(&search, binary, err);
}

void found_functions_clear(struct found_functions *found)
{
	binary_close(&found->binary);
	elf_file_close(&found->debug);
	vec_clear(&found->starts);
	vec_clear(&found->cold_parts);
	vec_clear(&found->go_unwinders);
}
