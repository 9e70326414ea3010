/* Walks every row of the recorder's options through a reload. */
#include "unit.h"

#include "fileio.h"
#include "recorder_settings.h"

#include <sys/mman.h>
#include <sys/stat.h>

/* A filter needs an event before it. */
#define BASE "slow = runq=1h\nevent = kmem:kfree\n"

static struct fd_path path;
static given_options given;

static int make_file(void **state)
{
	int fd = memfd_create("conf", 0);
	path = fd_path(fd);
	unsetenv(RUNTIME_DIR_VARIABLE);
	return fchmod(fd, 0600) < 0 ||
	       !vec_push(&given, (struct given_option){recorder_option("config"), path.text});
}

/* As `run` has them, since --all means nothing to a daemon. */
static void make(struct recorder_settings *settings, const char *text)
{
	AUTO_CLOSE int fd = open(path.text, O_WRONLY | O_TRUNC | O_CLOEXEC);
	assert_int_equal(write_all(fd, text, strlen(text)), 0);
	struct error err = {""};
	recorder_settings_make(settings, &given, false, &err);
	assert_string_equal(err.message, "");
}

static struct error reload(struct recorder_settings *running, const struct recorder_settings *fresh)
{
	struct error keys;
	recorder_settings_compare(running, fresh, &keys);
	recorder_settings_update(running, fresh);
	return keys;
}

/* A valid value that is not the default. Only a new syntax needs a line here. */
static struct short_text other_value(const struct option *option)
{
	static const struct {
		const char *placeholder;
		struct short_text value;
	} examples[] = {
		{"PID,...", {"1"}},
		{"KIND,...", {"io"}},
		{"KIND[:NAME]=TIME", {"runq=1s"}},
		{"NAME=FUNCTION@BINARY", {"a=b@c"}},
		{"[=mismatch]", {"mismatch"}},
	};
	struct short_text value = {"yes"};
	if (option->type->parse)
		snprintf(value.text, sizeof(value.text), "%llu%s", option->least + 1ULL,
			 option->type->format == duration_text ? "ns" : "");
	for (size_t i = 0; option->value && i < ARRAY_SIZE(examples); i++)
		if (strcmp(option->value, examples[i].placeholder) == 0)
			value = examples[i].value;
	return value;
}

/* A file with all that the option needs, and perhaps with the option itself. */
static struct error file_for(const struct option *option, bool sets_it)
{
	struct error text = {BASE};
	if (option->needs)
		error_set(&text, "%s%s = %s\n", text.message, option->needs,
			  other_value(recorder_option(option->needs)).text);
	if (sets_it)
		error_set(&text, "%s%s = %s\n", text.message, option->name,
			  other_value(option).text);
	return text;
}

static bool has_same_bytes(const struct option *option, const void *a, const void *b)
{
	return memcmp((const char *)a + option->offset, (const char *)b + option->offset,
		      option->bytes) == 0;
}

static void test_each_row_is_sound(void **state)
{
	for (const struct option *option = recorder_options; option->name; option++) {
		if (option->is_command_line_only)
			continue;
		print_message("%s\n", option->name);
		assert_ptr_equal(recorder_option(option->name), option);
		assert_true(option->bytes);
		if (option->type->parse)
			assert_int_equal(option->bytes, sizeof(uint64_t));
		if (option->type == &flag_type || option->type == &text_type)
			assert_int_equal(option->bytes,
					 option->value ? sizeof(char *) : sizeof(bool));
		assert_true(!option->needs || recorder_option(option->needs));
		/* A text that waited would point into a file that the reload has freed. */
		assert_true(!option->waits_for ||
			    (recorder_option(option->waits_for) && option->type->parse));
		struct recorder_settings scratch = {0};
		assert_true(!option->initial ||
			    option_set(option, option->initial, &scratch, NULL) == 0);
		assert_true(!option->daemon_initial ||
			    option_set(option, option->daemon_initial, &scratch, NULL) == 0);
	}
}

static void check_change(const struct option *option, bool is_added)
{
	AUTO_VALUE(recorder_settings_clear) struct recorder_settings running;
	AUTO_VALUE(recorder_settings_clear) struct recorder_settings fresh;
	make(&running, file_for(option, !is_added).message);
	make(&fresh, file_for(option, is_added).message);
	assert_false(has_same_bytes(option, &running, &fresh));
	assert_int_equal(running.config.capture.settings_hash != fresh.config.capture.settings_hash,
			 option->change == CHANGE_WITH_NEW_RINGS);
	struct error keys = reload(&running, &fresh);
	assert_int_equal(has_same_bytes(option, &running, &fresh),
			 option->change == CHANGE_AT_RELOAD);
	if (option->change == CHANGE_AT_RELOAD)
		assert_string_equal(keys.message, "");
	else
		/* --boot implies --all. */
		assert_string_equal(keys.message,
				    option == recorder_option("boot") ? "all, boot" : option->name);
}

static void test_a_reload_takes_each_option_or_names_it(void **state)
{
	for (const struct option *option = recorder_options; option->name; option++) {
		if (option->is_command_line_only)
			continue;
		print_message("%s\n", option->name);
		check_change(option, true);
		check_change(option, false);
	}
}

static void test_an_unchanged_option_needs_no_restart_and_keeps_the_rings(void **state)
{
	for (const struct option *option = recorder_options; option->name; option++) {
		if (option->is_command_line_only)
			continue;
		AUTO_VALUE(recorder_settings_clear) struct recorder_settings running;
		AUTO_VALUE(recorder_settings_clear) struct recorder_settings fresh;
		make(&running, file_for(option, true).message);
		make(&fresh, file_for(option, true).message);
		assert_string_equal(reload(&running, &fresh).message, "");
		assert_int_equal(running.config.capture.settings_hash,
				 fresh.config.capture.settings_hash);
	}
}

/* The answers here come from the manual, so that a wrong row cannot vouch for itself. */
static void test_reloads_do_what_the_manual_says(void **state)
{
	static const struct {
		const char *before, *after, *keys;
		bool keeps_hash;
	} cases[] = {
		{"",
		 "slow io=1s\non crash\nafter 1s\ncooldown 0\nkeep 1\nkeep-size 1M\nkeep-age 1d\n"
		 "hook true\nhook-timeout 1s\nmetrics m\nmetrics-interval 1s",
		 "", true},
		{"", "dir d\nruntime-dir r\npersist p\npersist-interval 2s",
		 "dir, runtime-dir, persist, persist-interval", true},
		{"", "dir d\nkeep 1", "dir, keep", true},
		{"", "slow softirq=1s", "slow", true},
		{"slow softirq=1s", "", "slow", true},
		{"slow none\nfrequency 0", "slow none\nfrequency 0\non crash", "on", true},
		{"frequency 99\nkeep-size 1G\nboot no\nevent a,b", "event b\nevent a", "", true},
		{"pid 1", "pid 2", "pid", false},
		{"cgroup a", "cgroup b", "cgroup", false},
		{"container a", "container b", "container", false},
		{"memory 8M", "memory 9M", "memory", false},
		{"event a", "event a/stack/", "event", false},
		{"event a\nfilter b", "event a\nfilter c", "filter", false},
		{"span a=b@c", "span a=b@d", "span", false},
		{"", "profile irqoff", "profile", false},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_VALUE(recorder_settings_clear) struct recorder_settings running;
		AUTO_VALUE(recorder_settings_clear) struct recorder_settings fresh;
		make(&running, cases[i].before);
		make(&fresh, cases[i].after);
		assert_string_equal(reload(&running, &fresh).message, cases[i].keys);
		assert_int_equal(running.config.capture.settings_hash ==
					 fresh.config.capture.settings_hash,
				 cases[i].keeps_hash);
		assert_int_equal(running.config.capture.latency.on_crash,
				 fresh.config.capture.latency.on_crash);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_row_is_sound),
		cmocka_unit_test(test_a_reload_takes_each_option_or_names_it),
		cmocka_unit_test(test_an_unchanged_option_needs_no_restart_and_keeps_the_rings),
		cmocka_unit_test(test_reloads_do_what_the_manual_says),
	};
	return cmocka_run_group_tests(tests, make_file, NULL);
}
