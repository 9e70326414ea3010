/*
 * Reports when modules come and go, and the functions that the kernel is about to forget: at a load
 * those that it frees after the module's initialisation, and at an unload the others.
 */
#include "spares.bpf.h"

#include <bpf/bpf_core_read.h>

#define SYMBOLS_MAX 65536
#define SYMBOL_IS_FUNCTION(symbol) (((symbol).info & 0xf) == 2)

struct elf_symbol {
	__u32 name;
	__u8 info, other;
	__u16 section;
	__u64 value, size;
};

struct mod_kallsyms {
	void *symtab;
	unsigned int num_symtab;
	char *strtab;
} RELOCATED;

struct module {
	char name[56];
	struct mod_kallsyms *kallsyms;
	struct mod_kallsyms core_kallsyms;
} RELOCATED;

DEFINE_QUEUE(lb_modules, 1024 * 1024);

struct walk {
	const struct elf_symbol *symbols;
	const char *names;
	/* Those that stay are listed again, in the same order. */
	const struct elf_symbol *staying, *staying_end;
};

static __always_inline void report(enum module_report_type type, const char *name, __u64 start,
				   __u64 bytes)
{
	struct module_report report = {.time_ns = bpf_ktime_get_ns(),
				       .start = start,
				       .bytes = bytes,
				       .tid = (__u32)bpf_get_current_pid_tgid(),
				       .type = type};
	bpf_probe_read_kernel_str(report.name, sizeof(report.name), name);
	bpf_ringbuf_output(&lb_modules, &report, sizeof(report), 0);
}

static long report_function(__u32 index, struct walk *walk)
{
	struct elf_symbol symbol, staying;
	if (bpf_probe_read_kernel(&symbol, sizeof(symbol), walk->symbols + index) < 0)
		return 1;
	if (walk->staying < walk->staying_end &&
	    bpf_probe_read_kernel(&staying, sizeof(staying), walk->staying) == 0 &&
	    staying.value == symbol.value && staying.size == symbol.size)
		walk->staying++;
	else if (SYMBOL_IS_FUNCTION(symbol) && symbol.size)
		report(MODULE_FUNCTION, walk->names + symbol.name, symbol.value, symbol.size);
	return 0;
}

static __always_inline void report_functions(const struct mod_kallsyms *table,
					     const struct mod_kallsyms *staying)
{
	struct walk walk = {.symbols = BPF_CORE_READ(table, symtab),
			    .names = BPF_CORE_READ(table, strtab)};
	if (staying) {
		walk.staying = BPF_CORE_READ(staying, symtab);
		walk.staying_end = walk.staying + BPF_CORE_READ(staying, num_symtab);
	}
	__u32 count = BPF_CORE_READ(table, num_symtab);
	bpf_loop(count < SYMBOLS_MAX ? count : SYMBOLS_MAX, report_function, &walk, 0);
}

static __always_inline void on_load(const __u64 *arguments, int is_spare)
{
	const struct module *module = (void *)arguments[0];
	if (!must_handle(mix_words(MODULE_LOADED, arguments[0]), is_spare))
		return;
	report(MODULE_LOADED, module->name, 0, 0);
	report_functions(BPF_CORE_READ(module, kallsyms), &module->core_kallsyms);
}

static __always_inline void on_initialised(const __u64 *arguments, int is_spare)
{
	if (must_handle(mix_words(MODULE_INITIALISED, arguments[0]), is_spare))
		report(MODULE_INITIALISED, NULL, 0, 0);
}

static __always_inline void on_free(const __u64 *arguments, int is_spare)
{
	const struct module *module = (void *)arguments[0];
	if (!must_handle(mix_words(MODULE_FREED, arguments[0]), is_spare))
		return;
	report(MODULE_FREED, module->name, 0, 0);
	report_functions(&module->core_kallsyms, NULL);
}

PROGRAM_WITH_SPARE("raw_tp/module_load", lb_module_load, on_load)
PROGRAM_WITH_SPARE("raw_tp/initcall_finish", lb_module_ready, on_initialised)
PROGRAM_WITH_SPARE("raw_tp/module_free", lb_module_free, on_free)
