#include "cache_build.h"

#include "cache_text.h"
#include "return_risks.h"
#include "sdt.h"
#include "suggestion.h"

#include <fnmatch.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>

struct job {
	struct caching *caching;
	struct debuginfo debug;
	struct functions functions;
	struct probe_name group;
	struct line_path path;
	uint64_t text_address;
	const char *return_risk; /* why it can have no return probe, or NULL */
	struct parameters parameters;
	/* Of the entry that is being written. */
	struct bytes lines, absent;
};

static void job_clear(struct job *job)
{
	functions_clear(&job->functions);
	debuginfo_close(&job->debug);
	bytes_clear(&job->lines);
	bytes_clear(&job->absent);
}

/* A module's sections are loaded apart, so the kernel takes a place in one only as an offset from a
 * unique symbol. */
static bool place_in_module(const struct job *job, const struct function_copy *copy,
			    struct error *ret)
{
	const struct code_symbol *symbols = job->functions.symbols.items;
	for (size_t i = job->functions.symbols.count; i--;) {
		const struct code_symbol *symbol = &symbols[i];
		if (symbol->address > copy->facts.entry || symbol->section != copy->section ||
		    !symbol->is_function ||
		    symbol->name[strspn(symbol->name, IDENTIFIER_LETTERS ".")] ||
		    !functions_symbol(&job->functions, symbol->name, strlen(symbol->name)))
			continue;
		error_set(ret, "%s:%s+%" PRIu64, job->caching->binary->module, symbol->name,
			  copy->facts.entry - symbol->address);
		return true;
	}
	return false;
}

static int place_of(const struct job *job, const struct function_copy *copy, struct bytes *line,
		    struct error *why)
{
	const struct binary *binary = job->caching->binary;
	struct error place;
	uint64_t offset;
	if (binary->kind == BUILD_KERNEL && copy->facts.entry >= job->text_address)
		bytes_printf(line, "_text+%" PRIu64, copy->facts.entry - job->text_address);
	else if (binary->kind == BUILD_USER &&
		 elf_offset_of(&binary->file, copy->facts.entry, true, &offset))
		bytes_printf(line, "%s:%#" PRIx64, job->path.text, offset);
	else if (binary->kind == BUILD_MODULE && place_in_module(job, copy, &place))
		bytes_printf(line, "%s", place.message);
	else
		return fail(why, -ENOENT,
			    binary->kind == BUILD_MODULE
				    ? "no symbol before it in the module is unique"
				    : "it is not in the file's code");
	return 0;
}

static size_t count_words(const struct bytes *words)
{
	size_t count = 0;
	for (size_t i = 0; i < words->size; i++)
		count += words->data[i] == ' ';
	return count;
}

/* Ends the line that has been begun at `start`. */
static int end_line(struct job *job, size_t start, const struct fetches *fetches, struct error *why)
{
	bytes_printf(&job->lines, "%s\n",
		     fetches->present.size ? (const char *)fetches->present.data : "");
	if (job->lines.size - start > CACHE_LINE_MAX_BYTES)
		return fail(why, -E2BIG, "its definition would be longer than perf can read");
	for (const char *at = fetches->absent.size ? (const char *)fetches->absent.data : "";
	     *at;) {
		int length = (int)strcspn(++at, " ");
		if (!job->absent.size ||
		    !words_have((const char *)job->absent.data, at, (size_t)length))
			bytes_printf(&job->absent, " %.*s", length, at);
		at += length;
	}
	job->caching->probes++;
	job->caching->arguments += count_words(&fetches->present) + count_words(&fetches->absent);
	job->caching->absent += count_words(&fetches->absent);
	return 0;
}

struct heading {
	const struct probe_definition *definition;
	const char *group, *function;
	struct probe_name event;
	bool is_return;
};

static int add_line(struct job *job, const struct heading *heading, struct function_copy *copy,
		    struct error *why)
{
	const struct probe_definition *definition = heading->definition;
	AUTO_VALUE(fetches_clear) struct fetches fetches = {0};
	bool strings = job->caching->strings;
	int r = 0;
	if (heading->is_return && definition->wants_result && copy->has_die)
		fetch_result(&copy->die, &copy->facts, strings, &fetches);
	else if (heading->is_return && definition->wants_result)
		fetches_add(&fetches, "retval", NULL);
	else if (!heading->is_return && !copy->has_die && definition->argument_count)
		return fail(why, -ENODATA, "it has no DWARF");
	else if (!heading->is_return && copy->has_die &&
		 (definition->wants_parameters || definition->argument_count))
		r = parameters_find(&copy->die, &copy->facts, &job->parameters)
			    ? fetch_parameters(&job->parameters, definition, strings, &fetches, why)
			    : fail(why, -E2BIG, "it has over %d parameters", PARAMETERS_MAX);
	size_t start = job->lines.size;
	bytes_printf(&job->lines, "%c:%s/%s ", heading->is_return ? 'r' : 'p', heading->group,
		     heading->event.text);
	r = r < 0 ? r : place_of(job, copy, &job->lines, why);
	r = r < 0 ? r : end_line(job, start, &fetches, why);
	if (r < 0)
		job->lines.size = start;
	return r;
}

/* After the header's own words, it lists the arguments that some line lacks. perf takes those for
 * variables. */
static void end_entry(struct job *job, bool lists_absent)
{
	struct bytes *text = &job->caching->text;
	bytes_printf(text, "%s\n",
		     lists_absent && job->absent.size ? (const char *)job->absent.data : "");
	bytes_append(text, job->lines.data, job->lines.size);
	text->failed |= job->lines.failed || job->absent.failed;
	job->lines.size = job->absent.size = 0;
}

static void write_header(struct job *job, const struct heading *heading, bool has_dwarf)
{
	const struct probe_definition *definition = heading->definition;
	struct bytes *text = &job->caching->text;
	bool has_arguments = has_dwarf && (heading->is_return ? definition->wants_result
							      : definition->wants_parameters);
	bytes_printf(text, "#%s:%s=%s%s%s", heading->group, heading->event.text,
		     probe_name_of(heading->function, "").text, heading->is_return ? "%return" : "",
		     !has_arguments	  ? ""
		     : heading->is_return ? " $retval"
					  : " $params");
	for (const struct named_argument *argument = definition->arguments;
	     !heading->is_return && argument < definition->arguments + definition->argument_count;
	     argument++)
		bytes_printf(text, " %s=%s%s%s", argument->name, argument->expression,
			     *argument->type ? ":" : "", argument->type);
}

/* Writes the entry for the copies of one function. A copy that fails is left out. */
static int add_entry(struct job *job, struct heading heading, struct function_copy *copies,
		     size_t count, struct error *why)
{
	const struct probe_definition *definition = heading.definition;
	bool is_named = *definition->event.text, has_whole = false, has_dwarf = false;
	heading.event = probe_name_of(
		is_named ? definition->event.text : heading.function,
		heading.is_return && (!is_named || definition->has_entry) ? RETURN_SUFFIX : "");
	for (size_t i = 0; i < count; i++) {
		if (copies[i].is_resolver)
			return fail(why, -EOPNOTSUPP,
				    "it only chooses a function when its file is loaded");
		has_whole |= !copies[i].is_piece;
	}
	if (heading.is_return && job->return_risk)
		return fail(why, -EOPNOTSUPP, "%s", job->return_risk);
	for (size_t i = 0; i < count; i++)
		/* The whole function calls its piece, so a probe on both would fire twice. */
		if ((!copies[i].is_piece || !has_whole) &&
		    add_line(job, &heading, &copies[i], why) == 0)
			has_dwarf |= copies[i].has_die;
	if (!job->lines.size)
		return job->lines.failed ? fail_memory(why) : -ENODATA;
	write_header(job, &heading, has_dwarf);
	end_entry(job, !heading.is_return);
	job->caching->without_dwarf += !has_dwarf && heading.is_return != definition->has_entry;
	return 0;
}

static bool skip(struct caching *caching, const char *function, const char *reason)
{
	struct skipped skipped = {.function = strdup(function), .reason = strdup(reason)};
	if (skipped.function && skipped.reason && vec_push(&caching->skipped, skipped))
		return true;
	free(skipped.function);
	free(skipped.reason);
	return false;
}

static bool matches(const char *pattern, const char *name)
{
	return strcmp(pattern, "*") == 0 || strcmp(pattern, name) == 0 ||
	       fnmatch(pattern, name, 0) == 0;
}

/* DWARF has a method's name without its class. */
static const char *last_part(const char *name)
{
	const char *colon = strrchr(name, ':');
	return colon ? colon + 1 : name;
}

static int list_inlined(struct job *job, const struct probe_definition *definition,
			struct error *err)
{
	AUTO_VALUE(name_table_clear) struct name_table with_code = {0};
	vec_each(name, &job->functions.names.names)
		if (name_table_add(&with_code, last_part(*name)) == NO_INDEX)
			return fail_memory(err);
	vec_each(name, &job->functions.inlined.names) {
		if (!matches(definition->pattern, *name) ||
		    name_table_find(&with_code, *name) != NO_INDEX)
			continue;
		char *copy = strdup(*name);
		if (!copy || !vec_push(&job->caching->inlined, copy)) {
			free(copy);
			return fail_memory(err);
		}
	}
	return 0;
}

static int fail_unmatched(const struct job *job, const char *pattern, struct error *err)
{
	const char *path = job->caching->binary->file_path;
	if (name_table_find(&job->functions.inlined, last_part(pattern)) != NO_INDEX &&
	    !strchr(pattern, '*'))
		return fail(err, -ENOENT,
			    "%s is inlined everywhere in %s, so it has no entry; probe a caller",
			    pattern, path);
	if (!job->debug.dwarf)
		return fail(
			err, -ENOENT,
			"%s, and no symbol matches '%s'; install its debug package, or pass --debuginfo",
			job->caching->no_debuginfo.message, pattern);
	struct suggestion suggestion = {.typed = pattern};
	vec_each(name, &job->functions.names.names)
		suggestion_consider(&suggestion, *name);
	return fail(err, -ENOENT, "no function in %s matches '%s'%s%s%s", path, pattern,
		    suggestion.best ? "; did you mean " : "",
		    suggestion.best ? suggestion.best : "", suggestion.best ? "?" : "");
}

static int add_function(struct job *job, const struct probe_definition *definition,
			struct function_copy *copies, size_t count, struct error *why)
{
	const char *name = job->functions.names.names.items[copies->name];
	struct heading heading = {.definition = definition,
				  .group = *definition->group.text ? definition->group.text
								   : job->group.text,
				  .function = name};
	int r = definition->has_entry ? add_entry(job, heading, copies, count, why) : 0;
	heading.is_return = true;
	if (r == 0 && definition->has_return)
		r = add_entry(job, heading, copies, count, why);
	job->caching->functions += r == 0;
	job->caching->also_inlined +=
		r == 0 && name_table_find(&job->functions.inlined, last_part(name)) != NO_INDEX;
	return r;
}

static int apply_definition(struct job *job, const struct probe_definition *definition,
			    struct error *err)
{
	struct caching *caching = job->caching;
	struct function_copy *copies = job->functions.copies.items;
	uint64_t before = caching->functions;
	size_t skipped_before = caching->skipped.count;
	for (size_t first = 0, end; first < job->functions.copies.count; first = end) {
		for (end = first + 1;
		     end < job->functions.copies.count && copies[end].name == copies[first].name;)
			end++;
		const char *name = job->functions.names.names.items[copies[first].name];
		if (!matches(definition->pattern, name))
			continue;
		if (*definition->event.text && caching->functions != before)
			return fail(err, -EINVAL,
				    "'%s' matches several functions, which cannot all be called %s",
				    definition->pattern, definition->event.text);
		if (add_function(job, definition, copies + first, end - first, err) < 0 &&
		    !skip(caching, name, err->message))
			return fail_memory(err);
	}
	/* A stripped program may have only its markers. */
	if (caching->functions != before ||
	    (caching->markers && strcmp(definition->pattern, "*") == 0))
		return list_inlined(job, definition, err);
	const struct skipped *first = vec_at(&caching->skipped, skipped_before);
	return first ? fail(err, -ENODATA, "cannot cache %s: %s", first->function, first->reason)
		     : fail_unmatched(job, definition->pattern, err);
}

static int add_markers(struct job *job, struct error *err)
{
	AUTO_VALUE(markers_clear) markers all = {0};
	if (!markers_find(job->caching->binary, &job->functions, &all))
		return fail_memory(err);
	vec_each(marker, &all) {
		const char *group = marker->group.text, *event = marker->event.text;
		size_t start = job->lines.size;
		bytes_printf(&job->lines, "p:%s/%s %s:%#" PRIx64, group, event, job->path.text,
			     marker->offset);
		if (marker->semaphore_offset)
			bytes_printf(&job->lines, "(%#" PRIx64 ")", marker->semaphore_offset);
		if (end_line(job, start, &marker->fetches, err) < 0)
			job->lines.size = start;
		bool is_last = marker + 1 == all.items + all.count ||
			       strcmp(marker[1].event.text, event) != 0 ||
			       strcmp(marker[1].group.text, group) != 0;
		if (!is_last || !job->lines.size)
			continue;
		bytes_printf(&job->caching->text, "%%%s:%s=%s", group, event, event);
		end_entry(job, true);
		job->caching->markers++;
	}
	return 0;
}

static int open_build(struct job *job, struct error *err)
{
	struct caching *caching = job->caching;
	const struct binary *binary = caching->binary;
	int r = debuginfo_open(binary, caching->debuginfo, &job->debug, err);
	if (r == 0 && !job->debug.dwarf)
		caching->no_debuginfo = *err;
	r = r < 0 ? r : functions_find(binary, &job->debug, &job->functions, err);
	if (r < 0)
		return r;
	snprintf(caching->debuginfo_path, sizeof(caching->debuginfo_path), "%s", job->debug.path);
	const struct code_symbol *text =
		binary->kind == BUILD_KERNEL
			? functions_symbol(&job->functions, "_text", strlen("_text"))
			: NULL;
	if (binary->kind == BUILD_KERNEL && !text)
		return fail(err, -ENODATA,
			    "%s; give the vmlinux of its build, or install its debug package",
			    job->debug.dwarf ? "the kernel's debuginfo has no symbols"
					     : caching->no_debuginfo.message);
	job->text_address = text ? text->address : 0;
	Elf_Scn *code = binary->kind == BUILD_USER ? elf_section(&binary->file, ".text") : NULL;
	GElf_Shdr header;
	if (code && gelf_getshdr(code, &header) && header.sh_type == SHT_NOBITS)
		return fail(
			err, -ENOEXEC,
			"%s holds only debuginfo; name the program, and pass this with --debuginfo",
			binary->file_path);
	job->return_risk = returns_never_safe(binary);
	job->group = probe_group_of(&binary->build);
	job->path = line_path_of(binary->build.path);
	return 0;
}

int cache_build(struct caching *caching, struct error *err)
{
	AUTO_VALUE(job_clear) struct job job = {.caching = caching};
	int r = open_build(&job, err);
	if (caching->binary->kind == BUILD_USER)
		cache_text_add_base(&caching->text, binary_code_base(caching->binary));
	r = r < 0 ? r : add_markers(&job, err);
	for (size_t i = 0; r == 0 && i < caching->definition_count; i++)
		r = apply_definition(&job, &caching->definitions[i], err);
	return r == 0 && !bytes_extend(&caching->text, 1) ? fail_memory(err) : r;
}

void caching_clear(struct caching *caching)
{
	bytes_clear(&caching->text);
	vec_each(skipped, &caching->skipped) {
		free(skipped->function);
		free(skipped->reason);
	}
	vec_clear(&caching->skipped);
	vec_each(name, &caching->inlined)
		free(*name);
	vec_clear(&caching->inlined);
}
