/* Stalls in which the obvious answer is the wrong one. */
#include "planted.h"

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

/* A bystander's signal interrupts the wait shortly before the answer comes. */
static void signalled(char **argv)
{
	(void)argv;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
	MUST(pipe(answers));
	if (!MUST(fork())) {
		become("bystander", 1);
		innocent_loop();
		kill(getppid(), SIGUSR1);
		innocent_sleep(10);
		send_byte(answers[1]);
		_exit(0);
	}
	request(await_answer);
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
		{"handover", handover}, {"signalled", signalled}, {"workers", workers},
		{"naps", naps},		{"exec", exec_within},	  {0},
	};
	set_the_scene();
	return run_workload(workloads, argc, argv);
}
