#include "build_choice.h"

#include "binary.h"
#include "cleanup.h"
#include "seen_builds.h"

#include <stdio.h>

#define ID_START_MIN_BYTES 4

static int find_by_start(const struct probe_store *store, const char *start, struct build *ret,
			 struct error *err)
{
	AUTO_VALUE(stored_builds_clear) stored_builds all = {0};
	if (!probe_store_list(store, &all))
		return fail_memory(err);
	size_t found = 0;
	vec_each(stored, &all) {
		if (strncasecmp(stored->id, start, strlen(start)) != 0)
			continue;
		*ret = stored_build_whole(stored);
		if (!stored->id[strlen(start)])
			return 0;
		found++;
	}
	if (found > 1)
		return fail(err, -ENOTUNIQ, "%zu cached build-ids begin with %s", found, start);
	return found ? 0
		     : fail(err, -ENOENT,
			    "%s has no probes for the build-id %s; `lookback probe list` shows those that it has",
			    store->path, start);
}

int find_named_build(const struct probe_store *store, const char *name, struct build *ret,
		     struct error *err)
{
	AUTO_VALUE(binary_close) struct binary binary = {0};
	int r = binary_open(name, &binary, err);
	const char *digits =
		name +
		(strncmp(name, NO_ID_PREFIX, strlen(NO_ID_PREFIX)) == 0 ? strlen(NO_ID_PREFIX) : 0);
	if (r == -ENOENT && strlen(digits) >= ID_START_MIN_BYTES &&
	    !digits[strspn(digits, "0123456789abcdefABCDEF")])
		return find_by_start(store, name, ret, err);
	if (r == -ENOENT && module_is_loaded(name))
		binary.build.id = build_id_running(name);
	else if (r < 0)
		return r;
	if (probe_store_find(store, &binary.build.id, ret))
		return 0;
	return fail(
		err, -ENOENT,
		"%s has no probes for %s, whose build-id is %s; use `lookback probe cache` first",
		store->path, name, build_id_shown(&binary.build.id));
}

int choose_named_builds(const struct probe_store *store, const char *name, struct name_table *ids,
			struct error *note, struct error *err)
{
	AUTO_VALUE(name_table_clear) struct name_table seen = {0};
	struct build build;
	int r = strcmp(name, RUNNING_KERNEL) == 0 ? -ENOEXEC : seen_builds_read(name, &seen, err);
	if (r == -ENOEXEC) {
		r = find_named_build(store, name, &build, err);
		return r == 0 && name_table_add(ids, build.id.text) == NO_INDEX ? fail_memory(err)
										: r;
	}
	size_t cached = 0;
	vec_each(text, &seen.names) {
		struct build_id id;
		if (!build_id_parse(*text, &id) || !probe_store_find(store, &id, &build))
			continue;
		cached++;
		if (name_table_add(ids, id.text) == NO_INDEX)
			return fail_memory(err);
	}
	if (r == 0 && !cached)
		return fail(
			err, -ENOENT,
			"%s has no probes for any of the %zu builds in %s; use `lookback probe cache` first",
			store->path, seen.names.count, name);
	if (r == 0 && cached < seen.names.count)
		error_set(note, "%zu of the %zu builds in %s have no cached probes",
			  seen.names.count - cached, seen.names.count, name);
	return r;
}

int choose_all_builds(const struct probe_store *store, struct name_table *ids, struct error *err)
{
	AUTO_VALUE(stored_builds_clear) stored_builds all = {0};
	bool has_memory = probe_store_list(store, &all);
	vec_each(stored, &all)
		has_memory &= name_table_add(ids, stored->id) != NO_INDEX;
	if (!has_memory)
		return fail_memory(err);
	return all.count ? 0
			 : fail(err, -ENOENT, "%s has no probes; use `lookback probe cache` first",
				store->path);
}

static bool move_if_same(struct build *build, const char *candidate)
{
	AUTO_VALUE(binary_close) struct binary binary = {0};
	if (binary_open(candidate, &binary, NULL) < 0 ||
	    strcmp(binary.build.id.text, build->id.text) != 0 || binary.kind != BUILD_USER)
		return false;
	*build = binary.build;
	return true;
}

bool locate_archived(const struct archived *archived, const char *hint, struct build *ret)
{
	build_id_parse(archived->id, &ret->id);
	snprintf(ret->path, sizeof(ret->path), "%s", archived->path);
	if (build_kind(ret) != BUILD_USER)
		return false;
	char within[2 * PATH_MAX];
	snprintf(within, sizeof(within), "%s/%s", hint ? hint : "", basename(archived->path));
	if (hint && (move_if_same(ret, hint) || move_if_same(ret, within)))
		return true;
	if (!move_if_same(ret, archived->path))
		move_if_same(ret, basename(archived->path));
	return false;
}

int check_archive_hint(const struct archive *archive, const char *hint, struct error *err)
{
	struct build build;
	vec_each(archived, &archive->builds)
		if (locate_archived(archived, hint, &build))
			return 0;
	AUTO_VALUE(binary_close) struct binary binary = {0};
	int r = binary_open(hint, &binary, err);
	if (r == -EISDIR)
		return fail(err, -ENOENT, "%s holds none of the archive's programs", hint);
	return r < 0 ? r
		     : fail(err, -ESTALE, "%s is ANOTHER BUILD, %s, and the archive has %s%s", hint,
			    build_id_shown(&binary.build.id),
			    archive->builds.count ? archive->builds.items->id : "none",
			    archive->builds.count > 1 ? " and others" : "");
}
