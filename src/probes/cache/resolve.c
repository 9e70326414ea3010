#include "resolve.h"

#include "probe_store.h"
#include "return_risks.h"
#include "suggestion.h"

#include <stdio.h>

#define RETURN_MARK "%return"
#define PROVIDER_MAX_BYTES 16

int probe_request_parse(const char *text, struct probe_request *ret, struct error *err)
{
	*ret = (struct probe_request){.typed = text};
	text += strspn(text, " \t");
	text += *text == '$' || *text == '%';
	const char *at = strchr(text, '@');
	char whole[1024], *name = whole;
	size_t length = at ? (size_t)(at - text) : strcspn(text, "\r\n");
	if (length >= sizeof(whole))
		return fail(err, -ENAMETOOLONG, "a probe's name has more than %zu bytes",
			    sizeof(whole) - 1);
	snprintf(whole, sizeof(whole), "%.*s", (int)length, text);
	ret->binary = at ? at + 1 : NULL;
	for (char *colon; (colon = strchr(name, ':')) && colon[1] != ':'; name = colon + 1) {
		*colon = '\0';
		if ((name != whole || !build_id_parse(name, &ret->id)) &&
		    strcmp(name, KERNEL_GROUP) != 0)
			ret->choice.group = probe_pattern_of(name, "");
	}
	char *mark = strstr(name, RETURN_MARK);
	bool is_return = mark && !mark[strlen(RETURN_MARK)];
	if (is_return)
		*mark = '\0';
	ret->choice.event = probe_pattern_of(name, is_return ? RETURN_SUFFIX : "");
	if (!*name || (at && !at[1]))
		return fail(err, -EINVAL, "write '%.200s' as NAME, NAME@BINARY or BUILD-ID:NAME",
			    ret->typed);
	return 0;
}

struct search {
	const struct probe_request *request;
	enum probe_use use;
	struct probe_store store;
	struct binary named; /* what the request's binary is, if `is_named` */
	bool is_named;
	struct resolved *best;
	struct build_id actual; /* of what the best was checked against */
	struct build tied;	/* a build that fits as well as the best */
	struct probe_name nearest;
	size_t distance;
	bool has_own_cache;
};

static void search_clear(struct search *search)
{
	probe_store_close(&search->store);
	binary_close(&search->named);
}

void resolved_clear(struct resolved *resolved)
{
	probe_set_clear(&resolved->set);
	binary_close(&resolved->binary);
}

static enum probe_check compare(const struct build_id *cached, const struct build_id *actual,
				bool is_user)
{
	if (strcmp(cached->text, actual->text) == 0)
		return build_id_is_real(cached) ? CHECK_MATCHED : CHECK_NO_ID;
	/* A program's code can be compared instead, and a running kernel's cannot. */
	return is_user || build_id_is_real(cached) || build_id_is_real(actual) ? CHECK_MISMATCHED
									       : CHECK_NO_ID;
}

static void check(const struct search *search, struct resolved *found, struct build_id *actual)
{
	enum build_kind kind = build_kind(&found->build);
	const char *module = kind == BUILD_MODULE ? found->set.module : NULL;
	bool is_there = kind == BUILD_USER ? binary_open(search->is_named ? search->named.file_path
									  : found->build.path,
							 &found->binary, NULL) == 0
					   : !module || module_is_loaded(module);
	*actual = kind == BUILD_USER ? found->binary.build.id : build_id_running(module);
	found->check =
		is_there ? compare(&found->build.id, actual, kind == BUILD_USER) : CHECK_ABSENT;
}

static void suggest(struct search *search, const char *text)
{
	search->has_own_cache = true;
	for (struct cache_entry entry; cache_entry_next(&text, &entry);) {
		struct probe_name name;
		struct suggestion suggestion = {.typed = search->request->choice.event.text};
		snprintf(name.text, sizeof(name.text), "%.*s", (int)entry.event.length,
			 entry.event.text);
		suggestion_consider(&suggestion, name.text);
		if (suggestion.best &&
		    (!*search->nearest.text || suggestion.distance < search->distance)) {
			search->nearest = name;
			search->distance = suggestion.distance;
		}
	}
}

/* Keeps the build if it has the name, and fits this machine better than the best so far. */
static int consider(struct search *search, const struct build *build, bool is_own,
		    struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	AUTO_VALUE(resolved_clear) struct resolved found = {.build = *build};
	int r = probe_store_read(&search->store, build, &text, err);
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	r = probe_set_select(&found.set, (char *)text.data, &search->request->choice, err);
	if (r < 0)
		return r;
	if (!found.set.all.count && is_own)
		suggest(search, (char *)text.data);
	if (!found.set.all.count || (search->is_named && search->named.kind == BUILD_MODULE &&
				     strcmp(found.set.module, search->named.module) != 0))
		return 0;
	struct build_id actual;
	check(search, &found, &actual);
	uint64_t base;
	if (found.binary.file.elf && found.check < CHECK_MISMATCHED &&
	    cache_text_base((char *)text.data, &base) && base != binary_code_base(&found.binary))
		found.check = CHECK_MISMATCHED;
	struct resolved *best = search->best;
	/* For use on another machine, a file here matters only if it is that very build. */
	bool is_tied = best->set.all.count &&
		       (found.check == best->check ||
			(search->use == USE_ELSEWHERE && found.check && best->check));
	if (is_tied)
		search->tied = *build;
	if (is_tied || (best->set.all.count && found.check > best->check))
		return 0;
	resolved_clear(best);
	*best = found;
	found = (struct resolved){0};
	search->actual = actual;
	*search->tied.id.text = '\0';
	return 0;
}

static int consider_id(struct search *search, const struct build_id *id, struct error *err)
{
	struct build build;
	return probe_store_find(&search->store, id, &build) ? consider(search, &build, true, err)
							    : 0;
}

static bool could_be_meant(const struct search *search, const struct build *build)
{
	enum build_kind kind = build_kind(build);
	if (!search->is_named)
		return kind != BUILD_USER || search->use != USE_RECORDING;
	return kind == search->named.kind &&
	       (kind != BUILD_USER ||
		strcmp(basename(build->path), basename(search->named.build.path)) == 0);
}

static int consider_all(struct search *search, struct error *err)
{
	AUTO_VALUE(stored_builds_clear) stored_builds all = {0};
	int r = probe_store_list(&search->store, &all) ? 0 : fail_memory(err);
	vec_each(stored, &all) {
		struct build build = stored_build_whole(stored);
		if (r == 0 && could_be_meant(search, &build))
			r = consider(search, &build, false, err);
	}
	return r;
}

static int open_named(struct search *search, struct error *err)
{
	const char *name = search->request->binary;
	search->is_named = name;
	int r = name ? binary_open(name, &search->named, err) : 0;
	if (r < 0 && module_is_loaded(name)) {
		binary_close(&search->named);
		search->named =
			(struct binary){.build = {build_id_running(name)}, .kind = BUILD_MODULE};
		snprintf(search->named.module, sizeof(search->named.module), "%s", name);
		snprintf(search->named.file_path, sizeof(search->named.file_path), "the module %s",
			 name);
		return 0;
	}
	return r;
}

static int find(struct search *search, struct error *err)
{
	const struct probe_request *request = search->request;
	if (*request->id.text)
		return consider_id(search, &request->id, err);
	struct build_id own = search->is_named ? search->named.build.id : build_id_running(NULL);
	int r = consider_id(search, &own, err);
	/* perf keeps a program's probes under each of its paths, wherever the link leads. */
	if (r == 0 && !search->best->set.all.count && search->is_named &&
	    search->named.kind == BUILD_USER)
		r = consider(search, &search->named.build, true, err);
	return r < 0 || search->best->set.all.count || (search->is_named && search->has_own_cache)
		       ? r
		       : consider_all(search, err);
}

static int fail_unknown(const struct search *search, struct error *err)
{
	const struct probe_request *request = search->request;
	const char *name = request->choice.event.text, *store = search->store.path;
	if (*search->nearest.text)
		return fail(err, -ENOENT, "no cached probe is called %s; did you mean %s?", name,
			    search->nearest.text);
	if (*request->id.text && !search->has_own_cache)
		return fail(
			err, -ENOENT,
			"%s has no probes for the build-id %s; `lookback probe list` shows those that it has",
			store, request->id.text);
	if (search->has_own_cache)
		return fail(
			err, -ENOENT,
			"no cached probe is called %s; it may be inlined, or not have been cached",
			name);
	struct build_id id = search->is_named ? search->named.build.id : build_id_running(NULL);
	return fail(
		err, -ENOENT,
		"%s has no probe %s, and none at all for %s, whose build-id is %s; use `lookback probe cache` or `import`%s",
		store, name, search->is_named ? search->named.file_path : "the running kernel",
		build_id_shown(&id),
		search->is_named ? "" : ", or for a program write NAME@BINARY");
}

struct line_path resolved_target(const struct resolved *resolved)
{
	struct line_path target;
	if (build_kind(&resolved->build) == BUILD_USER)
		snprintf(target.text, sizeof(target.text), "%s",
			 resolved->binary.file.elf ? resolved->binary.file_path
						   : resolved->build.path);
	else
		snprintf(target.text, sizeof(target.text), "[%s]",
			 *resolved->set.module ? resolved->set.module : "kernel");
	return target;
}

static int judge_returns(struct resolved *resolved, enum probe_force force, struct error *err)
{
	const char *reason;
	const struct probe *probe = returns_find_risk(&resolved->binary, &resolved->set, &reason);
	if (!probe)
		return 0;
	bool may_force = !returns_never_safe(&resolved->binary);
	struct error finding;
	error_set(&finding, "the return probe %s is UNSAFE: %s", probe->name.text, reason);
	if (!force || !may_force)
		return fail(err, -EOPNOTSUPP, "%s; time the function with --span instead%s",
			    finding.message,
			    may_force ? ", or pass --force if you know that this cannot happen"
				      : "");
	error_set(&resolved->warning, "%s%s%s", resolved->warning.message,
		  *resolved->warning.message ? "; " : "", finding.message);
	return 0;
}

static int check_matches(const struct search *search, enum probe_force force, struct error *err)
{
	struct resolved *best = search->best;
	enum build_kind kind = build_kind(&best->build);
	const char *name = search->request->choice.event.text;
	struct error what, finding;
	error_set(&what, "%s%s",
		  kind == BUILD_USER	 ? ""
		  : kind == BUILD_KERNEL ? "the running kernel"
					 : "the loaded module ",
		  kind == BUILD_USER ? resolved_target(best).text : best->set.module);
	if (best->check == CHECK_ABSENT && kind == BUILD_MODULE)
		return fail(err, -ENODEV, "%s is in the module %s, which is not loaded", name,
			    best->set.module);
	if (best->check == CHECK_ABSENT)
		return fail(err, -ENODEV,
			    "%s is in %s, which is not there; say where with %s@BINARY", name,
			    best->build.path, name);
	if (best->check == CHECK_NO_ID)
		error_set(&finding,
			  "%s has NO BUILD-ID, so nothing proves that %s was cached for it",
			  what.message, name);
	else if (strcmp(best->build.id.text, search->actual.text) == 0)
		error_set(
			&finding,
			"%s was cached for ANOTHER LAYOUT of %s: its code has been moved, as by patchelf",
			name, what.message);
	else
		error_set(&finding, "%s was cached for ANOTHER BUILD, %s, and %s is %s", name,
			  best->build.id.text, what.message,
			  *search->actual.text ? search->actual.text : "without a build-id");
	if ((int)best->check > (int)force)
		return fail(err, -ESTALE,
			    "%s; %s, or take the risk of wrong events and crashes with %s",
			    finding.message,
			    best->check == CHECK_NO_ID ? "link it with --build-id"
						       : "cache this build",
			    best->check == CHECK_NO_ID ? "--force" : "--force=mismatch");
	if (best->check)
		best->warning = finding;
	return 0;
}

/* A provider such as "db" looks like a build-id. It is a group unless the store has that build. */
static void take_id_as_group(const struct probe_store *store, struct probe_request *request)
{
	if (*request->choice.group.text || strlen(request->id.text) >= PROVIDER_MAX_BYTES ||
	    !*request->id.text || probe_store_find(store, &request->id, &(struct build){0}))
		return;
	request->choice.group = probe_pattern_of(request->id.text, "");
	*request->id.text = '\0';
}

int probe_resolve(const struct probe_request *typed, const struct probe_options *options,
		  enum probe_use use, struct resolved *resolved, struct error *err)
{
	struct probe_request meant = *typed, *request = &meant;
	AUTO_VALUE(search_clear)
	struct search search = {.request = request, .use = use, .best = resolved};
	int r = probe_store_open(options->cache_dir, false, &search.store, err);
	if (r == 0)
		take_id_as_group(&search.store, request);
	r = r < 0 ? r : open_named(&search, err);
	r = r < 0 ? r : find(&search, err);
	if (r < 0)
		return r;
	if (!resolved->set.all.count)
		return fail_unknown(&search, err);
	if (*search.tied.id.text && (use == USE_ELSEWHERE || resolved->check == CHECK_MATCHED))
		return fail(
			err, -ENOTUNIQ,
			"%s is cached for %s (%s) and for %s (%s); write BUILD-ID:NAME or NAME@BINARY",
			request->choice.event.text, resolved->build.path, resolved->build.id.text,
			search.tied.path, search.tied.id.text);
	bool is_chosen = *request->id.text || !search.is_named ||
			 strcmp(resolved->build.id.text, search.named.build.id.text) == 0;
	if ((use == USE_ELSEWHERE && is_chosen) || (use == USE_SHOWN && *request->id.text)) {
		bool is_here = resolved->check == CHECK_MATCHED;
		resolved->check = CHECK_NOT_MADE;
		return is_here ? judge_returns(resolved, options->force, err) : 0;
	}
	r = check_matches(&search, options->force, err);
	return r < 0 ? r : judge_returns(resolved, options->force, err);
}
