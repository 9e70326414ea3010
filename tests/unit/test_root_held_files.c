/* These need root, for their mount namespaces. */
#include "unit.h"

#include "clocks.h"
#include "fileio.h"
#include "held_files.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static void enter_own_namespace(void)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || unshare(CLONE_NEWNS) < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		_exit(1);
}

static void end(pid_t child)
{
	int status;
	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status));
}

static void test_a_cached_file_opens_while_others_mount(void **state)
{
	pid_t child = fork();
	if (!child) {
		enter_own_namespace();
		while (mount("none", "/tmp", "tmpfs", 0, NULL) == 0 && umount("/tmp") == 0)
			continue;
		_exit(1);
	}
	AUTO_CLOSE int root = open("/", O_PATH);
	unsigned failures = 0;
	for (unsigned i = 0; i < 200000; i++) {
		AUTO_CLOSE int fd = open_cached(root, "/proc");
		failures += fd < 0;
	}
	end(child);
	assert_int_equal(failures, 0);
}

static size_t held_after_mapping(struct held_files *held, pid_t pid)
{
	struct state_record record = {.type = STATE_MAPPING,
				      .time_ns = monotonic_ns(),
				      .mapping = {.pid = (uint32_t)pid, .file_id = 7}};
	held_files_note(held, &record, "/proc");
	return held->files.count;
}

/* It needs no exec for that, and the report of one may come later, from another CPU. */
static void test_a_process_that_enters_a_container_has_its_files_held(void **state)
{
	pid_t child = fork();
	if (!child) {
		raise(SIGSTOP);
		enter_own_namespace();
		raise(SIGSTOP);
		_exit(1);
	}
	AUTO_VALUE(held_files_clear) struct held_files held = {0};
	waitpid(child, NULL, WUNTRACED);
	size_t before = held_after_mapping(&held, child);
	kill(child, SIGCONT);
	waitpid(child, NULL, WUNTRACED);
	size_t after = held_after_mapping(&held, child);
	end(child);
	assert_int_equal(before, 0);
	assert_int_equal(after, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_cached_file_opens_while_others_mount),
		cmocka_unit_test(test_a_process_that_enters_a_container_has_its_files_held),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
