/* Stalls in which the obvious answer is the wrong one. */
#include "planted.h"

#include <poll.h>

KEPT void innocent_loop(void)
{
	burn(stall_ms * 1000);
	AFTERWARDS();
}

KEPT void innocent_sleep(long ms)
{
	usleep((useconds_t)ms * 1000);
	AFTERWARDS();
}

static void *hold_briefly(void *unused)
{
	become("early", 1);
	pthread_mutex_lock(&first);
	sem_post(&ready);
	innocent_sleep(stall_ms / 3);
	pthread_mutex_unlock(&first);
	pin(0);
	innocent_loop();
	return unused;
}

/* The mutex passes from "early" to the culprit, and only then to the victim. */
static void handover(char **argv)
{
	(void)argv;
	start_thread(hold_briefly, NULL);
	await(&ready);
	start_thread(hold_first, guilty_sleep);
	usleep(20000);
	request(take_first);
}

static void ignore(int signal_number)
{
	(void)signal_number;
}

KEPT void await_answer(void)
{
	while (read(answers[0], &(char){0}, 1) < 0)
		continue;
}

static volatile long *poll_count;

/* An answer between two polls would wake nobody, so one that `follows_poll` comes within the next.
 */
static void answer_late(bool follows_poll)
{
	MUST(pipe(answers));
	if (MUST(fork()))
		return;
	become("culprit", 1);
	guilty_sleep();
	for (long seen = *poll_count; follows_poll && *poll_count == seen;)
		continue;
	burn(500);
	send_byte(answers[1]);
	_exit(0);
}

/* A bystander's signal interrupts the wait shortly before the answer comes. */
static void signalled(char **argv)
{
	(void)argv;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
	answer_late(false);
	if (!MUST(fork())) {
		become("bystander", 1);
		innocent_sleep(stall_ms * 2 / 3);
		kill(getppid(), SIGUSR1);
		_exit(0);
	}
	request(await_answer);
}

static int patience_ms;

KEPT void poll_for_answer(void)
{
	while (poll(&(struct pollfd){.fd = answers[0], .events = POLLIN}, 1, patience_ms) != 1)
		++*poll_count;
}

/* retries MS: the victim's wait times out so often. */
static void retries(char **argv)
{
	patience_ms = (int)number(argv[0]);
	answer_late(patience_ms < stall_ms / 10);
	request(poll_for_answer);
}

KEPT void rest_then_poll(void)
{
	guilty_sleep();
	patience_ms = -1;
	poll_for_answer();
	AFTERWARDS();
}

/* The victim's own sleep is followed at once by another wait, which a bystander ends. */
static void rested(char **argv)
{
	(void)argv;
	MUST(pipe(answers));
	if (!MUST(fork())) {
		become("bystander", 1);
		innocent_sleep(stall_ms + 40);
		send_byte(answers[1]);
		_exit(0);
	}
	request(rest_then_poll);
}

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool is_done;

static void *announce(void *is_true)
{
	become(is_true ? "culprit" : "bystander", 1);
	if (is_true)
		guilty_sleep();
	else
		innocent_sleep(stall_ms * 3 / 4);
	pthread_mutex_lock(&first);
	is_done |= is_true != NULL;
	pthread_mutex_unlock(&first);
	pthread_cond_broadcast(&changed);
	return NULL;
}

KEPT void await_condition(void)
{
	pthread_mutex_lock(&first);
	while (!is_done)
		pthread_cond_wait(&changed, &first);
	pthread_mutex_unlock(&first);
}

/* A bystander wakes the victim late in its wait, though nothing has changed. */
static void broadcast(char **argv)
{
	(void)argv;
	start_thread(announce, NULL);
	start_thread(announce, &is_done);
	request(await_condition);
}

static void *idle(void *nap_ms)
{
	prctl(PR_SET_NAME, "bystander");
	for (;;)
		innocent_sleep((long)nap_ms);
	return NULL;
}

/* crowd THREADS NAP_MS: so many others sleep for so long at a time. */
static void crowd(char **argv)
{
	for (long left = number(argv[0]); left; left--)
		start_thread(idle, (void *)number(argv[1]));
	innocent_sleep(300);
	start_thread(hold_first, guilty_sleep);
	await(&ready);
	request(take_first);
}

static void *chatter(void *unused)
{
	prctl(PR_SET_NAME, "bystander");
	for (;;) {
		for (int i = 0; i < 1200; i++) {
			LOOKBACK_SPAN("request", i);
		}
		innocent_sleep(10);
	}
	return unused;
}

static void *answer_after_sleep(void *unused)
{
	become("culprit", 1);
	await(&go);
	guilty_sleep();
	send_byte(answers[1]);
	return unused;
}

KEPT void ask_and_wait(void)
{
	sem_post(&go);
	await_answer();
	AFTERWARDS();
}

/* crowded THREADS: so many idle, and one records over 100,000 spans a second. No lock names the
 * culprit. */
static void crowded(char **argv)
{
	MUST(pipe(answers));
	for (long left = number(argv[0]); left; left--)
		start_thread(idle, (void *)1000000);
	start_thread(chatter, NULL);
	start_thread(answer_after_sleep, NULL);
	innocent_sleep(300);
	request(ask_and_wait);
}

static void *spend(void *unused)
{
	become("culprit", 1);
	for (;;)
		guilty_loop();
	return unused;
}

KEPT void work_a_little(void)
{
	for (int i = 0; i < 30; i++) {
		burn(100);
		innocent_sleep(1);
	}
}

/* spent FILE: it joins a cgroup through that file, and another thread uses up its CPU limit. */
static void spent(char **argv)
{
	MUST(write(open(argv[0], O_WRONLY), "0", 1));
	become("victim", 1);
	start_thread(spend, NULL);
	innocent_sleep(250);
	request(work_a_little);
}

#define MAPPED_BYTES (64L << 20)
static const volatile char *mapped;
static int mapped_fd;

KEPT void guilty_scan(void)
{
	for (long long end_ns = clock_read_ns(CLOCK_MONOTONIC) + stall_ms * 1000000, offset = 0;
	     clock_read_ns(CLOCK_MONOTONIC) < end_ns; offset = (offset + 4096) % MAPPED_BYTES)
		(void)mapped[offset];
}

/* cold FILE: the victim touches the pages of a file that is not in memory, one by one. */
static void cold(char **argv)
{
	static char block[1 << 20] = "not a hole";
	mapped_fd = (int)MUST(open(argv[0], O_CREAT | O_RDWR | O_EXCL, 0600));
	MUST(unlink(argv[0]));
	for (long done = 0; done < MAPPED_BYTES; done += (long)sizeof(block))
		MUST(write(mapped_fd, block, sizeof(block)));
	MUST(fsync(mapped_fd));
	posix_fadvise(mapped_fd, 0, 0, POSIX_FADV_DONTNEED);
	mapped = mmap(NULL, MAPPED_BYTES, PROT_READ, MAP_SHARED, mapped_fd, 0);
	MUST(madvise((void *)mapped, MAPPED_BYTES, MADV_RANDOM));
	request(guilty_scan);
}

static void *work_briefly(void *unused)
{
	become("culprit", 1);
	guilty_loop();
	return unused;
}

KEPT void hand_out_work(void)
{
	stall_ms = 40;
	for (int i = 0; i < 8; i++)
		pthread_join(start_thread(work_briefly, NULL), NULL);
	innocent_sleep(80);
}

/* No one worker takes as long as the victim's own sleep, but together they do. */
static void workers(char **argv)
{
	(void)argv;
	request(hand_out_work);
}

KEPT void sleep_twice(void)
{
	innocent_sleep(40);
	guilty_naps();
	AFTERWARDS();
}

static void naps(char **argv)
{
	(void)argv;
	request(sleep_twice);
}

static void replace_program(void)
{
	execlp("sleep", "sleep", "0.3", NULL);
}

static void exec_within(char **argv)
{
	(void)argv;
	request(replace_program);
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {
		{"handover", handover},
		{"signalled", signalled},
		{"workers", workers},
		{"naps", naps},
		{"exec", exec_within},
		{"retries", retries},
		{"rested", rested},
		{"broadcast", broadcast},
		{"cold", cold},
		{"crowd", crowd},
		{"crowded", crowded},
		{"spent", spent},
		{0},
	};
	poll_count =
		mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	set_the_scene();
	return run_workload(workloads, argc, argv);
}
