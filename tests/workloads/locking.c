/* Stalls on locks whose holders do not simply wake their waiters. */
#include "planted.h"

#include <dlfcn.h>

static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;

KEPT void write_table(void)
{
	pthread_rwlock_wrlock(&table);
	pthread_rwlock_unlock(&table);
}

static void *read_table(void *work)
{
	become("culprit", 1);
	pthread_rwlock_rdlock(&table);
	sem_post(&ready);
	((void (*)(void))work)();
	pthread_rwlock_unlock(&table);
	return NULL;
}

/* No wait of the holder's is long enough to have its stack copied for its own sake. */
static void reader(char **argv)
{
	(void)argv;
	start_thread(read_table, guilty_naps);
	await(&ready);
	request(write_table);
}

KEPT void innocent_work(long ms, bool computes)
{
	if (computes)
		burn(ms * 1000);
	else
		usleep((useconds_t)ms * 1000);
	AFTERWARDS();
}

KEPT void innocent_reading(bool computes)
{
	pthread_rwlock_rdlock(&table);
	if (computes)
		burn(90000);
	else
		usleep(90000);
	pthread_rwlock_unlock(&table);
}

static void *read_late(void *computes)
{
	become("bystander", 1);
	innocent_work(stall_ms - 50, computes);
	innocent_reading(computes);
	return NULL;
}

/* late-reader [computes]: a bystander takes the lock just before its holder leaves it. */
static void late_reader(char **argv)
{
	start_thread(read_table, guilty_sleep);
	await(&ready);
	start_thread(read_late, argv[0]);
	request(write_table);
}

KEPT void guilty_query(void)
{
	usleep(10000);
	AFTERWARDS();
}

static void *query_on(void *unused)
{
	become("culprit", 1);
	for (long i = 0; i < stall_ms / 10; i++) {
		pthread_rwlock_rdlock(&table);
		guilty_query();
		pthread_rwlock_unlock(&table);
	}
	return unused;
}

/* The lock is never without a reader, though none keeps it for long. */
static void starved(char **argv)
{
	(void)argv;
	for (int i = 0; i < 3; i++) {
		start_thread(query_on, NULL);
		usleep(3300);
	}
	request(write_table);
}

static void *write_forever(void *unused)
{
	become("culprit", 1);
	pthread_rwlock_wrlock(&table);
	sem_post(&ready);
	guilty_sleep();
	_exit(0);
	return unused;
}

/* The writer never unlocks, so only the lock itself can name it. */
static void writer(char **argv)
{
	(void)argv;
	start_thread(write_forever, NULL);
	await(&ready);
	request(write_table);
}

static const char *lock_path;

static void *hold_file(void *unused)
{
	become("culprit", 1);
	MUST(flock(open(lock_path, O_CREAT | O_RDWR, 0600), LOCK_EX));
	sem_post(&ready);
	guilty_sleep();
	_exit(0);
	return unused;
}

KEPT void take_file(void)
{
	MUST(flock(open(lock_path, O_RDWR), LOCK_EX));
}

/* held-file FILE: the same for a file lock. */
static void held_file(char **argv)
{
	lock_path = argv[0];
	start_thread(hold_file, NULL);
	await(&ready);
	request(take_file);
}

static void *hold_file_briefly(void *unused)
{
	become("culprit", 1);
	int fd = (int)MUST(open(lock_path, O_CREAT | O_RDWR, 0600));
	MUST(flock(fd, LOCK_EX));
	sem_post(&ready);
	guilty_sleep();
	close(fd);
	return unused;
}

KEPT void retry_file(void)
{
	for (int fd = (int)MUST(open(lock_path, O_RDWR)); flock(fd, LOCK_EX | LOCK_NB) < 0;)
		usleep(10000);
	AFTERWARDS();
}

/* retried-file FILE: nobody wakes the victim, which polls the lock. */
static void retried_file(char **argv)
{
	lock_path = argv[0];
	start_thread(hold_file_briefly, NULL);
	await(&ready);
	request(retry_file);
}

static volatile bool is_set, is_mapping;

#define POPULATED_BYTES (1024L << 20)

KEPT void guilty_protect(char *memory)
{
	long long end_ns = clock_read_ns(CLOCK_MONOTONIC) + stall_ms * 1000000;
	for (int i = 0; clock_read_ns(CLOCK_MONOTONIC) < end_ns; i++)
		MUST(mprotect(memory, POPULATED_BYTES, i % 2 ? PROT_READ | PROT_WRITE : PROT_READ));
	is_set = true;
}

static void *protect_on(void *unused)
{
	become("culprit", 1);
	char *memory = mmap(NULL, POPULATED_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(madvise(memory, POPULATED_BYTES, MADV_NOHUGEPAGE));
	memset(memory, 1, POPULATED_BYTES);
	sem_post(&ready);
	/* The victim maps memory on its way into the request too, and must not be held up there. */
	while (!is_mapping)
		continue;
	guilty_protect(memory);
	return unused;
}

KEPT void map_on(void)
{
	is_mapping = true;
	while (!is_set)
		munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

/* Both need the lock on their memory's map. */
static void mappings(char **argv)
{
	(void)argv;
	start_thread(protect_on, NULL);
	await(&ready);
	request(map_on);
}

static void *set_late(void *unused)
{
	become("bystander", 1);
	innocent_work(stall_ms, false);
	is_set = true;
	return unused;
}

KEPT void guilty_polling(void)
{
	while (!is_set)
		sched_yield();
}

static void yielding(char **argv)
{
	(void)argv;
	start_thread(set_late, NULL);
	request(guilty_polling);
}

static int (*sqlite_exec)(void *connection, const char *sql, void *, void *, void *);
static void *connections[2];

static void *import(void *unused)
{
	become("importer", 1);
	sqlite_exec(connections[1], "begin immediate", NULL, NULL, NULL);
	sem_post(&ready);
	innocent_work(stall_ms, true);
	sqlite_exec(connections[1], "commit", NULL, NULL, NULL);
	return unused;
}

KEPT void guilty_insert(void)
{
	sqlite_exec(connections[0], "insert into t values (1)", NULL, NULL, NULL);
	AFTERWARDS();
}

/* sqlite FILE: two connections of one process, whose locks SQLite keeps from the kernel. */
static void sqlite(char **argv)
{
	void *library = dlopen("libsqlite3.so.0", RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	int (*sqlite_open)(const char *, void **) = dlsym(library, "sqlite3_open");
	sqlite_exec = dlsym(library, "sqlite3_exec");
	for (int i = 0; i < 2; i++) {
		sqlite_open(argv[0], &connections[i]);
		sqlite_exec(
			connections[i],
			"pragma busy_timeout = 5000; pragma synchronous = off; create table t(x)",
			NULL, NULL, NULL);
	}
	start_thread(import, NULL);
	await(&ready);
	request(guilty_insert);
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {
		{"reader", reader},	  {"late-reader", late_reader},
		{"starved", starved},	  {"writer", writer},
		{"held-file", held_file}, {"retried-file", retried_file},
		{"yielding", yielding},	  {"mappings", mappings},
		{"sqlite", sqlite},	  {0},
	};
	set_the_scene();
	return run_workload(workloads, argc, argv);
}
