/* What the recorder and its BPF programs know of the running kernel's architecture. */
#pragma once

/* x86 keeps stores in order, and loads too, so it is enough to hold the compiler back. */
#define bpf_order_stores() __asm__ volatile("" ::: "memory")
#define bpf_order_loads() bpf_order_stores()

/* The per-CPU variable that holds the preempt counter: by itself, or as a member. */
#define PREEMPT_COUNT_VARIABLE "__preempt_count"
#define PREEMPT_COUNT_HOLDER "pcpu_hot"
#define PREEMPT_COUNT_MEMBER "preempt_count"
#define PREEMPT_COUNT_IS_IN_TASK 0
/* The top bit of the counter is a flag. */
#define PREEMPT_COUNT_BITS 0x7fffffffU

/* A thread's user registers, as the kernel saves them on entry. */
struct saved_registers {
	unsigned long long values[21];
};

/* As ftrace names them. */
#define SAVED_REGISTER_NAMES                                                                  \
	{                                                                                     \
		"r15", "r14", "r13", "r12", "bp", "bx", "r11", "r10", "r9", "r8", "ax", "cx", \
			"dx", "si", "di", "orig_ax", "ip", "cs", "flags", "sp", "ss"          \
	}

enum {
	REGISTER_GOROUTINE = 1, /* in Go's code */
	REGISTER_RESULT = 10,
	REGISTER_THIRD_ARGUMENT = 12,
	REGISTER_SECOND_ARGUMENT,
	REGISTER_FIRST_ARGUMENT,
	REGISTER_SYSTEM_CALL,
	REGISTER_IP,
	REGISTER_CS,
	REGISTER_SP = 19,
	REGISTER_RETURN_ADDRESS = REGISTER_IP, /* there is none */
};

/* Negative outside a system call. */
#define system_call_of(values) ((long)(values)[REGISTER_SYSTEM_CALL])

/* The registers that unwinding tables speak of, by DWARF's numbers, and where each is saved. */
#define UNWIND_REGISTERS 17
#define UNWIND_FP 6
#define UNWIND_SP 7
#define UNWIND_IP 16
#define UNWIND_RETURN UNWIND_IP
#define DWARF_REGISTER_PLACES                                            \
	{                                                                \
		10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 \
	}
/* What a signal handler returns to has unwinding tables here. */
#define SIGNAL_REGISTERS_OFFSET 0
/* False for a thread that runs 32-bit code. */
#define registers_are_native(registers) (((registers)->values[REGISTER_CS] & 0xffff) == 0x33)
#define HOST_MACHINE "x86_64"
/* In struct thread_struct: what pthread_self() returns. It lies just above a thread's stack. */
#define THREAD_POINTER_MEMBER "fsbase"
#define THREAD_RECORD_MAX_BYTES 0
/* Where the thread's id is from there, in glibc and in musl. */
#define THREAD_ID_OFFSETS 720, 48
#define is_glibc_thread(address, words) ((words)[2] == (address) && (words)[3] != (address))
#define GOROUTINE_FROM_THREAD_POINTER (-8)
#define GOROUTINE_IS_ALWAYS_THERE 1
/* In HotSpot's interpreter: the register with the next bytecode's address, and the frame's slots.
 */
#define JVM_BYTECODE_REGISTER 13
#define JVM_SENDER_SLOT (-1)
#define JVM_METHOD_SLOT (-3)
#define JVM_BYTECODE_SLOT (-8)
#define REGISTER_IP_MEMBER rip
#define SAVED_BELOW_SP_BYTES 0
#define RED_ZONE_BYTES 128
#define RETURN_POPS_BYTES 8
/* What newer kernels have a function call when it returns through a return probe. */
#define RETURN_PROBE_SYSTEM_CALL 335
#define SYSTEM_CALL_FUTEX 202
/* epoll_wait, epoll_pwait, io_uring_enter and epoll_pwait2. Each takes its descriptor first. */
#define is_event_poll(call) ((call) == 232 || (call) == 281 || (call) == 426 || (call) == 441)
/* poll and ppoll. Each takes its list first, and then the length of that. */
#define is_poll_of_list(call) ((call) == 7 || (call) == 271)
#define is_kernel_address(address) ((long long)(address) < 0)

/* sti and popf. After sti, one more instruction runs before an interrupt can. */
typedef unsigned char code_unit;
#define may_enable_interrupts(byte) ((byte) == 0xfb || (byte) == 0x9d)
#define ENABLING_REACH_UNITS 8
/* The per-CPU variable in which KVM says how long the CPU was kept from running. */
#define STEAL_TIME_VARIABLE "steal_time"

/* The kernel's parameter that reserves memory at an address. */
#define RESERVING_PARAMETER "memmap"
/* The clock that the kernel should use, and those that take about a microsecond to read. */
#define FAST_CLOCK_NAME "TSC"
#define is_slow_clock(name) (strcmp(name, "hpet") == 0 || strcmp(name, "acpi_pm") == 0)

#define without_signature(address) (address)

#ifndef __bpf__
#include <cpuid.h>

static inline int is_virtual_machine(void)
{
	unsigned a, b, c = 0, d;
	__get_cpuid(1, &a, &b, &c, &d);
	return (int)(c >> 31);
}
#endif
