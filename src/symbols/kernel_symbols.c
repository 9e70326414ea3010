#include "kernel_symbols.h"

#include "clocks.h"
#include "fileio.h"
#include "formatted.h"
#include "kernel_table.h"
#include "page_layout.h"

#include <string.h>
#include <sys/stat.h>

#define KALLSYMS "/proc/kallsyms"
#define HIDDEN_TEXT \
	"the kernel hides its addresses; set kernel.kptr_restrict to 0 or 1, and keep CAP_SYSLOG"

static const struct kernel_module *find_module(const module_list *modules, const char *name)
{
	vec_each(module, modules)
		if (strcmp(module->name, name) == 0)
			return module;
	return NULL;
}

bool kernel_modules_refresh(module_list *modules)
{
	AUTO(fclose) FILE *file = fopen("/proc/modules", "re");
	module_list current = {0};
	bool any_new = false;
	for (char line[4096]; file && fgets(line, sizeof(line), file);) {
		struct kernel_module module = {0};
		struct stat status;
		if (sscanf(line, "%55s", module.name) != 1 ||
		    stat(formatted("/sys/module/%s", module.name).text, &status) < 0)
			continue;
		module.load_id = status.st_ino;
		const struct kernel_module *known = find_module(modules, module.name);
		bool is_new = !known || known->load_id != module.load_id;
		module.since_ns = is_new ? monotonic_ns() : known->since_ns;
		any_new |= vec_push(&current, module) && is_new;
	}
	free(modules->items);
	*modules = current;
	return any_new;
}

void kernel_modules_parse(const struct bytes *bytes, module_list *modules)
{
	struct cursor cursor = cursor_over(bytes->data, bytes->size);
	for (struct kernel_module module; cursor_copy(&cursor, &module, sizeof(module));) {
		module.name[sizeof(module.name) - 1] = '\0';
		(void)vec_push(modules, module);
	}
}

struct line {
	uint64_t address;
	const char *name, *module;
	bool is_code;
};

/* "ffffffffc0201000 t name\t[module]\n" */
static bool parse_line(char *text, struct line *line)
{
	line->address = strtoull(text, &text, 16);
	if (text[0] != ' ' || !text[1] || text[2] != ' ')
		return false;
	line->is_code = strchr("tTwW", text[1]);
	line->name = text + 3;
	text += 3 + strcspn(text + 3, "\t\n");
	line->module = "";
	if (strncmp(text, "\t[", 2) == 0) {
		line->module = text + 2;
		text[strcspn(text, "]")] = '\0';
	}
	*text = '\0';
	return true;
}

static bool is_function(const struct line *line)
{
	return line->is_code && strncmp(line->name, "__pfx_", 6) != 0 &&
	       strcmp(line->name, "_etext") != 0 && strcmp(line->name, "_einittext") != 0;
}

int kernel_symbols_check(struct error *err)
{
	AUTO(fclose) FILE *file = fopen(KALLSYMS, "re");
	if (!file)
		return fail_errno(err, "cannot read " KALLSYMS);
	struct line line;
	for (char text[1024]; fgets(text, sizeof(text), file);)
		if (parse_line(text, &line) && line.is_code)
			return line.address ? 0 : fail(err, -EACCES, HIDDEN_TEXT);
	return fail(err, -ENODATA, KALLSYMS " lists no functions");
}

/* Of aliases, the kernel lists its favourite first. Names are stored in that order. */
static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	return COMPARE(a->address, b->address) ?: COMPARE(a->name - 1, b->name - 1);
}

static void sort_and_thin(struct table *table)
{
	qsort(table->entries, table->count, sizeof(*table->entries), compare_entries);
	size_t kept = 0;
	for (size_t i = 0; i < table->count; i++) {
		const struct entry *last = kept ? &table->entries[kept - 1] : NULL;
		const struct entry *entry = &table->entries[i];
		if (!last || (last->address != entry->address && (last->name || entry->name)))
			table->entries[kept++] = *entry;
	}
	table->count = kept;
}

int kernel_symbols_read(struct bytes *bytes, struct error *err)
{
	struct table header = {.read_ns = monotonic_ns()};
	int r = kernel_symbols_check(err);
	if (r < 0)
		return r;
	AUTO(fclose) FILE *file = fopen(KALLSYMS, "re");
	if (!file)
		return fail_errno(err, "cannot read " KALLSYMS);
	AUTO_VALUE(bytes_clear) struct bytes names = {0};
	uint32_t module = add_name(&names, "");
	bytes_append(bytes, &header, sizeof(header));
	struct line line;
	for (char text[1024]; !names.failed && fgets(text, sizeof(text), file);) {
		if (!parse_line(text, &line))
			continue;
		if (strcmp((const char *)names.data + module, line.module) != 0)
			module = *line.module ? add_name(&names, line.module) : 0;
		struct entry entry = {.address = line.address,
				      .name = is_function(&line) ? add_name(&names, line.name) : 0,
				      .module = module};
		bytes_append(bytes, &entry, sizeof(entry));
	}
	if (names.failed || bytes->failed)
		return fail_memory(err);
	struct table *table = (struct table *)bytes->data;
	table->count = (bytes->size - sizeof(*table)) / sizeof(struct entry);
	sort_and_thin(table);
	bytes->size = sizeof(*table) + table->count * sizeof(struct entry);
	bytes_append(bytes, names.data, names.size);
	return bytes->failed ? fail_memory(err) : 0;
}

bool kernel_symbols_find(const void *data, const module_list *modules, uint64_t address,
			 struct kernel_function *ret)
{
	const struct table *table = data;
	size_t after = bisect(i, 0, table->count, table->entries[i].address <= address);
	if (!after || !table->entries[after - 1].name)
		return false;
	const struct entry *entry = &table->entries[after - 1];
	const char *names = (const char *)&table->entries[table->count];
	struct kernel_function function = {.start = entry->address,
					   .name = names + entry->name,
					   .module = names + entry->module};
	/* kallsyms lists no sizes. A module's last function is taken to end with its page. */
	uint64_t end = after < table->count ? entry[1].address : UINT64_MAX;
	if (after == table->count || entry[1].module != entry->module ||
	    (entry->module && !entry[1].name))
		end = LESSER(end, ROUND_UP(entry->address + 1, PAGE_BYTES));
	function.bytes = end - entry->address;
	if (entry->module) {
		/* BPF programs and trampolines are in no list: they come and go unseen. */
		const struct kernel_module *module = find_module(modules, function.module);
		if (!module || module->since_ns > table->read_ns)
			return false;
		function.since_ns = module->since_ns;
	}
	*ret = function;
	return address < end;
}

bool kernel_symbols_outdated(const void *data, const module_list *modules)
{
	const struct table *table = data;
	vec_each(module, modules)
		if (module->since_ns > table->read_ns)
			return true;
	return false;
}

bool kernel_symbols_find_name(const void *data, const char *name, uint64_t *ret_start,
			      uint64_t *ret_end)
{
	const struct table *table = data;
	const char *names = (const char *)&table->entries[table->count];
	for (size_t i = 0; i + 1 < table->count; i++) {
		if (strcmp(names + table->entries[i].name, name) == 0) {
			*ret_start = table->entries[i].address;
			*ret_end = table->entries[i + 1].address;
			return true;
		}
	}
	return false;
}
