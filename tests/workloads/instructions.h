/* What workloads do in assembly, for each architecture. Macros, so that they have no frames. */
#pragma once

#include <sys/syscall.h>

#ifdef __x86_64__

/* Its third argument is 0. */
#define inline_system_call(number, first, second)                                                \
	do {                                                                                     \
		long result;                                                                     \
		__asm__ volatile("syscall"                                                       \
				 : "=a"(result)                                                  \
				 : "0"((long)(number)), "D"((long)(first)), "S"((long)(second)), \
				   "d"(0L)                                                       \
				 : "rcx", "r11", "memory");                                      \
	} while (0)

#define SEEK_NOWHERE "mov %2, %%eax; mov $9999, %%edi; xor %%esi, %%esi; xor %%edx, %%edx; syscall"
#define spin_with_frame_and(frame, turns, then)                                          \
	__asm__ volatile("mov %%rbp, %%r8; mov %0, %%rbp; mov %1, %%ecx\n"               \
			 "1: dec %%ecx; jnz 1b\n" then "\nmov %%r8, %%rbp" ::"r"(frame), \
			 "i"(turns), "i"(SYS_lseek)                                      \
			 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r11", "cc", "memory")

#else

#define inline_system_call(number, first, second)                                             \
	__asm__ volatile(                                                                     \
		"mov x8, %0; mov x0, %1; mov x1, %2; mov x2, 0; svc 0" ::"r"((long)(number)), \
		"r"((long)(first)), "r"((long)(second))                                       \
		: "x0", "x1", "x2", "x8", "memory")

#define SEEK_NOWHERE "mov x8, %2; mov x0, 9999; mov x1, 0; mov x2, 0; svc 0"
#define spin_with_frame_and(frame, turns, then)                                            \
	__asm__ volatile("mov x9, x29; mov x29, %0; mov x0, %1\n"                          \
			 "1: subs x0, x0, 1; b.ne 1b\n" then "\nmov x29, x9" ::"r"(frame), \
			 "r"((long)(turns)), "i"(SYS_lseek)                                \
			 : "x0", "x1", "x2", "x8", "x9", "cc", "memory")

#endif

/* These spin while the frame pointer leads to `frame`. The second then calls lseek(9999, 0, 0). */
#define spin_with_frame(frame, turns) spin_with_frame_and(frame, turns, "")
#define spin_and_seek_with_frame(frame, turns) spin_with_frame_and(frame, turns, SEEK_NOWHERE)
