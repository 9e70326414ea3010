/* Functions that end in every way that C allows. `timed SHAPE` prints what it has computed. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline, used))
#else
#define APART __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define STACK_BYTES 65536

static volatile long total;

APART void tick(void)
{
	NO_TAIL_CALL();
}

APART void await_line(void)
{
	puts("ready");
	fflush(stdout);
	if (getchar() == EOF)
		exit(0);
}

/* Coroutines */

static ucontext_t scheduler, routines[2];
static long turns[2];

APART void take_turn(int who)
{
	swapcontext(&routines[who], &scheduler);
	NO_TAIL_CALL();
}

static void play(int who)
{
	for (;; turns[who]++)
		take_turn(who);
}

static void *resume_second(void *unused)
{
	swapcontext(&scheduler, &routines[1]);
	return unused;
}

/* The stacks lie within the caller's, so that no order of addresses holds. */
static void coroutines(void)
{
	char stacks[2][STACK_BYTES];
	for (int who = 0; who < 2; who++) {
		getcontext(&routines[who]);
		routines[who].uc_stack = (stack_t){.ss_sp = stacks[who], .ss_size = STACK_BYTES};
		makecontext(&routines[who], (void (*)(void))play, 1, who);
	}
	for (int turn = 0; turn < 100; turn++)
		swapcontext(&scheduler, &routines[turn % 2]);
	pthread_t thread;
	pthread_create(&thread, NULL, resume_second, NULL);
	pthread_join(thread, NULL);
	printf("%ld %ld\n", turns[0], turns[1]);
}

/* longjmp() */

static jmp_buf way_out;

APART void give_up(void)
{
	longjmp(way_out, 1);
}

APART void go_deep(void)
{
	volatile char room[1024];
	room[0] = 0;
	give_up();
	total += room[0];
}

/* Its variables cover the abandoned frame, and leave that as it was. */
APART void wait_above(void)
{
	volatile char room[8192];
	room[0] = 0;
	await_line();
	total += room[0];
}

static void jump(void)
{
	if (!setjmp(way_out))
		go_deep();
	wait_above();
	NO_TAIL_CALL();
}

/* Other ways out */

APART __attribute__((cold)) void complain(long number)
{
	total += number;
}

APART long branches(long number)
{
	if (number % 7 == 6) {
		complain(number);
		complain(number + 1);
		return -1;
	}
	switch (number % 7) {
	case 0:
		return total++;
	case 1:
		tick();
		return 3;
	case 2:
		return number * total;
	case 3:
		total -= 2;
		tick();
		return total;
	case 4:
		return total ^ number;
	default:
		return 9;
	}
}

APART void rest(void)
{
	usleep(20000);
	NO_TAIL_CALL();
}

APART void delegate(void)
{
	total++;
	rest();
}

APART void delegate_to_library(void)
{
	usleep(20000);
}

static void (*volatile chosen)(void) = rest;

APART void delegate_by_pointer(void)
{
	chosen();
}

/* Neither compiler is sure to make these, and they are all that it takes to fool a tracer. */
long loop_at_start(long count), has_data(void), starts_with_vector(long number);
#ifdef __aarch64__
#define HAS_VECTORS 1
/* The data is a return instruction. A probe on a load of a literal is an oops on some kernels. */
__asm__(".text; .p2align 2\n"
	".globl loop_at_start; .type loop_at_start, @function\n"
	"loop_at_start: subs x0, x0, 1; b.ne loop_at_start; mov x0, 5; ret\n"
	".size loop_at_start, . - loop_at_start\n"
	".globl has_data; .type has_data, @function\n"
	"has_data: ldr w0, 1f; ret\n"
	"1: .word 0xd65f03c0\n"
	".size has_data, . - has_data\n"
	".globl starts_with_vector; .type starts_with_vector, @function\n"
	"starts_with_vector: fmov d0, x0; fmov x0, d0; ret\n"
	".size starts_with_vector, . - starts_with_vector\n");
#else
#define HAS_VECTORS __builtin_cpu_supports("avx")
__asm__(".text\n"
	".globl loop_at_start; .type loop_at_start, @function\n"
	"loop_at_start: dec %rdi; jnz loop_at_start; mov $5, %eax; ret\n"
	".size loop_at_start, . - loop_at_start\n"
	".globl has_data; .type has_data, @function\n"
	"has_data: movzbl 1f(%rip), %eax; ret\n"
	"1: .byte 0xc3\n"
	".size has_data, . - has_data\n"
	".globl starts_with_vector; .type starts_with_vector, @function\n"
	"starts_with_vector: vmovq %rdi, %xmm0; vmovq %xmm0, %rax; ret\n"
	".size starts_with_vector, . - starts_with_vector\n");
#endif

static void shapes(void)
{
	long sum = 0;
	for (long i = 0; i < 14; i++)
		sum += branches(i);
	for (long i = 0; i < 3; i++) {
		delegate();
		delegate_to_library();
		delegate_by_pointer();
		rest();
		sum += loop_at_start(4) + has_data();
		sum += HAS_VECTORS ? starts_with_vector(i + 7) : i + 7;
	}
	printf("%ld\n", sum);
}

APART void hand_over(void)
{
	await_line();
}

/* Nothing in the file says where this call returns to. */
static void by_pointer(void)
{
	for (chosen = hand_over;;)
		chosen();
}

/* The scope */

/* Prints the first byte of tick(), which a breakpoint changes. */
static void watch(void)
{
	for (;; await_line()) {
		tick();
		printf("%02x ", *(const volatile unsigned char *)tick);
	}
}

static void *call_tick(void *unused)
{
	tick();
	return unused;
}

/* Each process calls before and after each of its children's lives, and so does a thread of it. */
static void descend(int generations)
{
	for (int i = 0; generations && i < 4; i++) {
		tick();
		if (fork() == 0) {
			descend(generations - 1);
			_exit(0);
		}
		wait(NULL);
	}
	pthread_t thread;
	pthread_create(&thread, NULL, call_tick, NULL);
	pthread_join(thread, NULL);
	tick();
}

static void family(void)
{
	descend(3);
}

static void children(void)
{
	descend(1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} all[] = {{"coroutines", coroutines}, {"jump", jump},	 {"shapes", shapes},
		   {"by-pointer", by_pointer}, {"watch", watch}, {"family", family},
		   {"children", children}};
	for (size_t i = 0; argc > 1 && i < sizeof(all) / sizeof(*all); i++)
		if (strcmp(argv[1], all[i].name) == 0)
			all[i].run();
	return 0;
}
