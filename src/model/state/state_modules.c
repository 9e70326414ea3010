/* The kernel's modules over time, and their symbols. */
#include "state_tables.h"

/* Bounds the cost of a look-up where modules were loaded at one address again and again. */
#define CANDIDATES_MAX 8192

bool modules_add(struct state *state, const struct state_record *record)
{
	if (record->type == STATE_MODULE)
		return vec_push(&state->module_changes,
				(struct module_change){record->text[0], record->time_ns,
						       record->module.is_loaded});
	bool is_past = record->type == STATE_PAST_SYMBOL;
	struct symbol symbol = {
		.file_id = KERNEL_FILE_ID,
		.start = is_past ? record->past_symbol.start : record->symbol.start,
		.bytes = is_past ? record->past_symbol.bytes : record->symbol.bytes,
		.from_ns = record->time_ns,
		.name = record->text[0],
		.module = record->text[1],
		.until_ns = is_past ? record->past_symbol.until_ns : UINT64_MAX,
		.is_past = is_past,
	};
	state->module_symbol_max_bytes = GREATER(state->module_symbol_max_bytes, symbol.bytes);
	return vec_push(&state->module_symbols, symbol);
}

static int by_name_then_time(const void *left, const void *right)
{
	const struct module_change *a = left, *b = right;
	return strcmp(a->name, b->name) ?: COMPARE(a->time_ns, b->time_ns);
}

static int by_start(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: COMPARE(a->from_ns, b->from_ns);
}

/* The index of the first change of this module after the time, or else of a later module. */
static size_t change_after(const struct state *state, const char *name, uint64_t time_ns)
{
	struct module_change wanted = {.name = name, .time_ns = time_ns};
	return bisect(i, 0, state->module_changes.count,
		      by_name_then_time(&state->module_changes.items[i], &wanted) <= 0);
}

/* A BPF program's name holds until the next report for its address, or until reports were lost. */
static void end_bpf_symbol(const struct state *state, struct symbol *symbol)
{
	const struct symbol *end = state->module_symbols.items + state->module_symbols.count;
	if (symbol + 1 < end && symbol[1].start == symbol->start)
		symbol->until_ns = LESSER(symbol->until_ns, symbol[1].from_ns);
	size_t index = bisect(i, 0, state->gaps.count,
			      state->gaps.items[i].gap.until_ns <= symbol->from_ns);
	if (index < state->gaps.count)
		symbol->until_ns = LESSER(symbol->until_ns, state->gaps.items[index].time_ns);
}

void modules_finish(struct state *state)
{
	vec_sort(&state->module_changes, by_name_then_time);
	vec_sort(&state->module_symbols, by_start);
	vec_each(symbol, &state->module_symbols) {
		if (strcmp(symbol->module, BPF_MODULE) == 0)
			end_bpf_symbol(state, symbol);
		size_t index = change_after(state, symbol->module, symbol->from_ns);
		const struct module_change *next = vec_at(&state->module_changes, index);
		if (next && strcmp(next->name, symbol->module) == 0)
			symbol->until_ns = LESSER(symbol->until_ns, next->time_ns);
	}
}

uint64_t state_module_loaded_ns(const struct state *state, const char *name)
{
	size_t index = change_after(state, name, UINT64_MAX) - 1;
	const struct module_change *last = vec_at(&state->module_changes, index);
	return last && last->is_loaded && strcmp(last->name, name) == 0 ? last->time_ns : 0;
}

const struct symbol *modules_find_symbol(const struct state *state, uint64_t address,
					 uint64_t time_ns)
{
	size_t after = bisect(i, 0, state->module_symbols.count,
			      state->module_symbols.items[i].start <= address);
	const struct symbol *found = NULL;
	for (size_t back = 1; back <= LESSER(after, CANDIDATES_MAX); back++) {
		const struct symbol *symbol = &state->module_symbols.items[after - back];
		if (address - symbol->start >= state->module_symbol_max_bytes)
			break;
		if (address - symbol->start >= symbol->bytes || time_ns < symbol->from_ns ||
		    time_ns >= symbol->until_ns)
			continue;
		/* Every module's first and last function has one of two more names. */
		bool is_alias = strcmp(symbol->name, "init_module") == 0 ||
				strcmp(symbol->name, "cleanup_module") == 0;
		if (symbol->is_past && !is_alias)
			return symbol;
		found = found && !symbol->is_past ? found : symbol;
	}
	return found;
}
