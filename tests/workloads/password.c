/*
 * password MS: computes and makes system calls with a password where the frame pointer points, as
 * code that is built without frame pointers may. Between those it spins with a true stack.
 */
#include "common.h"
#include "instructions.h"
#include "spin.h"

#include <sys/syscall.h>
#include <sys/wait.h>

/* What a walk takes for the next frame pointer, and for a return address. */
struct false_frame {
	const struct false_frame *next;
	char text[8];
};

/* Spins, and then calls lseek(9999, 0, 0). */
static void work_with_frame(const struct false_frame *frame)
{
	spin_and_seek_with_frame(frame, 200000);
}

void honest_callee(void);
void honest_callee(void)
{
	for (volatile int i = 0; i < 200000; i++)
		continue;
}

void honest_caller(void);
void honest_caller(void)
{
	honest_callee();
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "password MS");
	/* The work is a grandchild's, whose mappings are known only through its ancestors'. */
	for (int generation = 0; generation < 2; generation++)
		if (MUST(fork()))
			return wait(NULL) < 0;
	/* It points to itself, so the walk fills every frame that it may. */
	struct false_frame password = {.next = &password, .text = {"pW#7qZ!x"}};
	struct false_frame behind_zero = {.next = &password};
	long long end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + number(argv[1]) * 1000000;
	while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
		work_with_frame(&password);
		work_with_frame(&behind_zero);
		honest_caller();
	}
	return 0;
}
