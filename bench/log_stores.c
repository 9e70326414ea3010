/*
 * A plugin for QEMU with one emulating thread. For each store by the code of an x86-64 guest's
 * modules and BPF programs, it appends three words to the file `log=PATH`: the instruction's
 * address, the address written, and the CPU.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MODULES_START 0xffffffffc0000000
#define READS_NO_REGISTERS 0
#define LOADS_AND_STORES 3

/* Debian does not ship QEMU's header. */
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
bool qemu_plugin_mem_is_store(uint32_t access);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, void *));
void qemu_plugin_register_vcpu_mem_cb(void *instruction,
				      void (*call)(unsigned, uint32_t, uint64_t, void *), int flags,
				      int directions, void *context);

const int qemu_plugin_version = PLUGIN_VERSION;
static FILE *log_file;

static void on_access(unsigned cpu, uint32_t access, uint64_t address, void *code)
{
	if (qemu_plugin_mem_is_store(access))
		fwrite((uint64_t[]){(uintptr_t)code, address, cpu}, sizeof(uint64_t), 3, log_file);
}

static void on_translation(uint64_t id, void *block)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		void *instruction = qemu_plugin_tb_get_insn(block, i);
		uint64_t code = qemu_plugin_insn_vaddr(instruction);
		if (code >= MODULES_START)
			qemu_plugin_register_vcpu_mem_cb(instruction, on_access, READS_NO_REGISTERS,
							 LOADS_AND_STORES, (void *)code);
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int count, char **arguments)
{
	log_file = count == 1 ? fopen(arguments[0] + strlen("log="), "w") : NULL;
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	return log_file ? 0 : -1;
}
