#include "arch.h"

#include "cleanup.h"

#include <string.h>

extern const struct arch arch_x86_64, arch_arm64;

static const struct arch *const rows[] = {&arch_x86_64, &arch_arm64};

const struct arch *arch_at(size_t index)
{
	return index < ARRAY_SIZE(rows) ? rows[index] : NULL;
}

const struct arch *arch_of_elf_machine(unsigned elf_machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (rows[i]->elf_machine == elf_machine)
			return rows[i];
	return NULL;
}

const struct arch *arch_named(const char *machine)
{
	for (size_t i = 0; machine && i < ARRAY_SIZE(rows); i++)
		if (strcmp(rows[i]->machine, machine) == 0)
			return rows[i];
	return NULL;
}

bool is_system_call_entry(const char *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		for (const char *const *name = rows[i]->system_call_functions; *name; name++)
			if (strcmp(function, *name) == 0)
				return true;
	return false;
}

bool is_interrupt_entry(const char *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (strstr(function, rows[i]->interrupt_entry_prefix) == function)
			return true;
	return false;
}
