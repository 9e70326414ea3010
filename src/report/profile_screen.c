#include "profile_screen.h"

#include "fileio.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#define SCREEN_MAX_BYTES (16 * MIB)

/* Overwrites the screen, and cuts off what would wrap or scroll. */
static void paint(const char *text, const struct winsize *screen)
{
	output_raw(&results, "\033[H");
	for (unsigned line = 1; *text && line < screen->ws_row; line++) {
		size_t length = strcspn(text, "\n"), shown = LESSER(length, screen->ws_col - 1U);
		while (shown && shown < length && (text[shown] & 0xc0) == 0x80)
			shown--;
		output_long(&results, text, shown);
		output_raw(&results, "\033[K\n");
		text += length + (text[length] == '\n');
	}
	output_raw(&results, "\033[J");
	output_flush(&results);
}

int draw_profiles(const struct reader *reader, struct profile_choice choice, struct error *err)
{
	struct winsize screen;
	if (ioctl(results.fd, TIOCGWINSZ, &screen) < 0 || !screen.ws_row || !screen.ws_col)
		screen = (struct winsize){.ws_row = 24, .ws_col = 80};
	unsigned busy = 0;
	each_profiled_kind(kind) {
		const struct profile_facts *profile = state_profile(reader_state(reader), kind);
		busy += profile && profile->total_ns &&
			(!choice.kinds || (choice.kinds & KIND_BIT(kind)));
	}
	/* The headings take about 26 lines, and the busy kinds share the rest. */
	choice.with_bars = choice.kinds;
	if (!choice.rows)
		choice.rows = choice.kinds ? PROFILE_ROWS_DEFAULT
					   : GREATER((screen.ws_row - LESSER(screen.ws_row, 26U)) /
							     GREATER(busy, 1),
						     1);
	AUTO_CLOSE int picture = memfd_create("lookback-top", MFD_CLOEXEC);
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	int terminal = results.fd;
	results.fd = picture;
	bool is_drawn = show_profiles_text(reader, &choice);
	output_flush(&results);
	results.fd = terminal;
	if (read_file(AT_FDCWD, fd_path(picture).text, SCREEN_MAX_BYTES, &text) < 0)
		return fail(err, -EIO, "cannot draw the profiles; try --once");
	paint((const char *)text.data, &screen);
	return is_drawn ? 0 : fail_memory(err);
}
