/* What the recorder and its BPF programs know of the running kernel's architecture. */
#pragma once

/*
 * BPF has no barrier before Linux 6.15, but an exchange is a whole one. It is of a word on the
 * stack, which no other CPU has in its cache.
 */
#define bpf_order_stores()                                      \
	do {                                                    \
		unsigned long long unused = 0;                  \
		__asm__ volatile("" ::"r"(&unused) : "memory"); \
		(void)__sync_lock_test_and_set(&unused, 0);     \
		__asm__ volatile("" ::: "memory");              \
	} while (0)
#define bpf_order_loads() bpf_order_stores()

/* The preempt counter is in the running task's thread_info, and in no per-CPU variable. */
#define PREEMPT_COUNT_VARIABLE ""
#define PREEMPT_COUNT_HOLDER ""
#define PREEMPT_COUNT_MEMBER "preempt_count"
#define PREEMPT_COUNT_IS_IN_TASK 1
#define PREEMPT_COUNT_BITS 0xffffffffU

/* A thread's user registers, as the kernel saves them on entry. */
struct saved_registers {
	unsigned long long values[36];
};

/* As ftrace names them. */
#define SAVED_REGISTER_NAMES                                                                     \
	{                                                                                        \
		"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", \
			"x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22",    \
			"x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp", "pc",      \
			"pstate"                                                                 \
	}

enum {
	REGISTER_RESULT,
	REGISTER_SECOND_ARGUMENT,
	REGISTER_THIRD_ARGUMENT,
	REGISTER_GOROUTINE = 28, /* in Go's code */
	REGISTER_RETURN_ADDRESS = 30,
	REGISTER_SP,
	REGISTER_IP,
	REGISTER_STATE,
	REGISTER_FIRST_ARGUMENT, /* of a system call */
	REGISTER_SYSTEM_CALL,
};

/* Negative outside a system call. Only the lower half of that word is the number. */
typedef int __attribute__((may_alias)) system_call_number;
#define system_call_of(values) ((long)*(const system_call_number *)&(values)[REGISTER_SYSTEM_CALL])

/* The registers that unwinding tables speak of, by DWARF's numbers, and where each is saved. */
#define UNWIND_REGISTERS 33
#define UNWIND_FP 29
#define UNWIND_RETURN 30
#define UNWIND_SP 31
#define UNWIND_IP 32
#define DWARF_REGISTER_PLACES                                                                     \
	{                                                                                         \
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, \
			23, 24, 25, 26, 27, 28, 29, 30, 31, 32                                    \
	}
/*
 * A signal's handler returns into the vDSO, which has no unwinding table for that. This leads from
 * the stack pointer there to the registers that the signal interrupted, in DWARF's order.
 */
#define SIGNAL_REGISTERS_OFFSET 312
/* False for a thread that runs 32-bit code. */
#define registers_are_native(registers) (!((registers)->values[REGISTER_STATE] & 0x10))
#define HOST_MACHINE "aarch64"
/* In struct thread_struct: the thread pointer. It lies just above a thread's stack. */
#define THREAD_POINTER_MEMBER "uw.tp_value"
/* What pthread_self() returns lies at most this far below that. */
#define THREAD_RECORD_MAX_BYTES 4095
/* Where the thread's id is in that record, in glibc and in musl. Only musl's begins with itself. */
#define THREAD_ID_OFFSETS 208, 32
#define is_glibc_thread(address, words) ((words)[0] != (address))
/* From the thread pointer to the goroutine. Go keeps that up only in a program that has C code. */
#define GOROUTINE_FROM_THREAD_POINTER 16
#define GOROUTINE_IS_ALWAYS_THERE 0
/* In HotSpot's interpreter: the register with the next bytecode's address, and the frame's slots.
 */
#define JVM_BYTECODE_REGISTER 22
#define JVM_SENDER_SLOT (-1)
#define JVM_METHOD_SLOT (-3)
#define JVM_BYTECODE_SLOT (-9)
#define REGISTER_IP_MEMBER pc
/* Go saves the frame pointer below the stack pointer, also while it makes a call. */
#define SAVED_BELOW_SP_BYTES 8
#define RED_ZONE_BYTES 8
/* A call leaves its return address in a register. */
#define RETURN_POPS_BYTES 0
/* Return probes use none here, and no system call has this number. */
#define RETURN_PROBE_SYSTEM_CALL 0xffff
#define SYSTEM_CALL_FUTEX 98
/* epoll_pwait, io_uring_enter and epoll_pwait2. Each takes its descriptor first. */
#define is_event_poll(call) ((call) == 22 || (call) == 426 || (call) == 441)
/* ppoll, which takes its list first, and then the length of that. */
#define is_poll_of_list(call) ((call) == 73)
#define is_kernel_address(address) ((long long)(address) < 0)

/* msr to daifclr, to daif, and to the priority mask. An interrupt may come a little later. */
typedef unsigned int code_unit;
#define may_enable_interrupts(word)                                           \
	(((word) & ~0xf00U) == 0xd50340ff || ((word) & ~31U) == 0xd51b4220 || \
	 ((word) & ~31U) == 0xd5184600)
#define ENABLING_REACH_UNITS 4
/* KVM's stolen time is in no per-CPU variable. */
#define STEAL_TIME_VARIABLE ""

/* No parameter of the kernel reserves memory at an address. */
#define RESERVING_PARAMETER ""
/* The clock that the kernel should use. It has no slow one. */
#define FAST_CLOCK_NAME "generic timer"
#define is_slow_clock(name) 0

#ifndef __bpf__
#include <unistd.h>

/* No register tells. But only a kernel that has the processor to itself can offer KVM. */
static inline int is_virtual_machine(void)
{
	return access("/sys/class/misc/kvm", F_OK) != 0;
}

/*
 * Pointer authentication signs a return address in its upper bits; how many depends on the kernel.
 * The hint is xpaclri, which a processor that signs nothing passes over.
 */
static inline unsigned long long without_signature(unsigned long long address)
{
	register unsigned long long link __asm__("x30") = address;
	__asm__("hint #7" : "+r"(link));
	return link;
}
#endif
