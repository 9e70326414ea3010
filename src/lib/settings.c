#include "settings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#define EVENT_PAGES_DEFAULT 256

struct settings settings;
unsigned char lookback_mode_;

static int lower(char letter)
{
	return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool is_word(const char *text, const char *word)
{
	for (text += strspn(text, " "); *word && lower(*text) == *word; word++)
		text++;
	return !*word && !text[strspn(text, " \r\n")];
}

static uint64_t take_number(const char **text)
{
	uint64_t number = 0;
	for (*text += strspn(*text, " "); **text >= '0' && **text <= '9'; ++*text)
		if (number < 1ULL << 40)
			number = number * 10 + (uint64_t)(**text - '0');
	return number;
}

/* "4M", "512 kb", "1.5MiB". It cannot complain, so nonsense gets the default. */
static uint32_t parse_pages(const char *text)
{
	uint64_t thousandths = take_number(&text) * 1000;
	if (*text == '.')
		for (uint64_t scale = 100; *++text >= '0' && *text <= '9'; scale /= 10)
			thousandths += scale * (uint64_t)(*text - '0');
	text += strspn(text, " ");
	int unit = lower(*text);
	unsigned shift = unit == 'k' ? 10 : unit == 'm' ? 20 : unit == 'g' ? 30 : 0;
	text += shift != 0;
	if (!thousandths || !(is_word(text, "") || is_word(text, "b") || is_word(text, "ib")))
		return EVENT_PAGES_DEFAULT;
	unsigned __int128 pages = ((unsigned __int128)thousandths << shift) / PAGE_BYTES;
	if (pages > APP_EVENT_PAGES_MAX * 1000ULL)
		return APP_EVENT_PAGES_MAX;
	uint32_t count = (uint32_t)pages / 1000;
	return count < APP_EVENT_PAGES_MIN ? APP_EVENT_PAGES_MIN : count;
}

/* Threads may get here together, and then they store the same values. */
void settings_read_environment(void)
{
	if (LOAD(lookback_mode_) != MODE_UNKNOWN || !environ)
		return;
	/* The user of a setuid program has no say in where it writes. */
	const char *mode = secure_getenv("LOOKBACK");
	const char *dir = secure_getenv(RUNTIME_DIR_VARIABLE);
	const char *size = secure_getenv("LOOKBACK_RING_SIZE");
	if (!dir || !*dir)
		dir = RUNTIME_DIR_DEFAULT;
	if (strlen(dir) < sizeof(settings.runtime_dir))
		memcpy(settings.runtime_dir, dir, strlen(dir) + 1);
	settings.event_pages = parse_pages(size ? size : "");
	bool off = mode && (is_word(mode, "off") || is_word(mode, "0") || is_word(mode, "no") ||
			    is_word(mode, "false"));
	STORE(lookback_mode_, off ? MODE_OFF : MODE_ON);
}

/* It is read at load, because a daemon may clear its environment before its first event. */
__attribute__((constructor)) static void read_environment_early(void)
{
	settings_read_environment();
}

int lookback_is_on(void)
{
	settings_read_environment();
	return LOAD(lookback_mode_) != MODE_OFF;
}

static void read_small_file(const char *path, char *text, size_t size)
{
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, size - 1);
	text[length > 0 ? length : 0] = '\0';
	if (fd >= 0)
		syscall(SYS_close, fd);
}

static uint64_t parse_clock_offset(const char *text)
{
	text = strstr(text, "monotonic");
	if (!text)
		return 0;
	text += strcspn(text, "-0123456789");
	bool negative = *text == '-';
	text += negative;
	uint64_t seconds_ns = take_number(&text) * NS_PER_S;
	return (negative ? -seconds_ns : seconds_ns) + take_number(&text);
}

void settings_read_machine(void)
{
	char text[128];
	read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", text,
			sizeof(text));
	settings.trusts_ticks = *text && is_word(text, TICKS_CLOCK_SOURCE);
	/* A child in a chroot cannot read these, and keeps what its parent found. */
	read_small_file("/proc/self/timens_offsets", text, sizeof(text));
	if (*text)
		settings.clock_offset_ns = parse_clock_offset(text);
	read_small_file("/proc/sys/kernel/random/boot_id", text, sizeof(text));
	boot_id_parse(text, settings.boot_id);
	struct stat status;
	settings.pid_namespace =
		fstatat(AT_FDCWD, "/proc/self/ns/pid", &status, 0) == 0 ? status.st_ino : 0;
}
