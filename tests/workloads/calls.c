/* Makes system calls whose arguments count, so that a recording shows each one that it lacks. */
#include "common.h"
#include "instructions.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

/* It is no descriptor, so the call does nothing. */
#define MARK_FD 9999

static long counted;

/* Inline, so that the stack of the call begins here. */
static void count_up(long count)
{
	for (long end = counted + count; counted < end; counted++)
		inline_system_call(SYS_lseek, MARK_FD, counted);
}

/* count N */
static void count(char **argv)
{
	count_up(number(argv[0]));
}

/* storm SECONDS CPU: prints how many calls it made. */
static void storm(char **argv)
{
	pin(number(argv[1]));
	for (time_t end = time(NULL) + number(argv[0]); time(NULL) <= end;)
		count_up(1000);
	printf("%ld\n", counted);
}

static void use_network(void)
{
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int server = (int)MUST(socket(AF_INET, SOCK_STREAM, 0)),
	    client = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(bind(server, (struct sockaddr *)&address, size));
	MUST(listen(server, 1));
	MUST(getsockname(server, (struct sockaddr *)&address, &size));
	MUST(connect(client, (struct sockaddr *)&address, size));
	int accepted = (int)MUST(accept(server, NULL, NULL));
	char text[8];
	MUST(write(client, "hello", 5));
	MUST(read(accepted, text, sizeof(text)));
	close(accepted);
	close(client);
	close(server);
}

static void use_file(void)
{
	int fd = (int)MUST(open("odd \"name\"", O_RDWR | O_CREAT | O_TRUNC, 0600));
	MUST(ftruncate(fd, 1 << 16));
	MUST(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}));
	char *memory = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	memset(memory, 1, 1 << 16);
	munmap(memory, 1 << 16);
	MUST(fsync(fd));
	close(fd);
	MUST(unlink("odd \"name\""));
}

/* Touches many parts of the kernel. */
static void use_much(bool with_child)
{
	use_network();
	use_file();
	signal(SIGUSR1, SIG_IGN);
	raise(SIGUSR1);
	alarm(100);
	alarm(0);
	usleep(1000);
	if (with_child && MUST(fork()) == 0)
		_exit(execlp("true", "true", NULL));
	wait(NULL);
}

/* For each line, makes that many calls; or for "much" and "more" a variety of them. */
static void cue(char **argv)
{
	if (argv[0])
		pin(number(argv[0]));
	for (char line[64] = "0";;) {
		if (line[0] == 'm')
			use_much(line[1] == 'o');
		else
			count_up(number(line));
		puts("ready");
		fflush(stdout);
		if (!fgets(line, sizeof(line), stdin))
			break;
	}
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {
		{"count", count}, {"storm", storm}, {"cue", cue}, {0}};
	return run_workload(workloads, argc, argv);
}
