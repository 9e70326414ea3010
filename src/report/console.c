#include "console.h"

#include "units.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

struct output results = {.fd = STDOUT_FILENO};
struct output messages = {.fd = STDERR_FILENO};

void say(const char *format, ...)
{
	char line[8192];
	va_list args;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	static uint64_t unsaid;
	messages.error = 0;
	if (unsaid)
		output_line(&messages, "lookback: %s messages could not be written",
			    count_text(unsaid).text);
	output_line(&messages, "lookback: %s", line);
	unsaid = output_flush(&messages) < 0 ? unsaid + 1 : 0;
}

void row(const char *label, const char *format, ...)
{
	char value[8000];
	va_list args;
	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	output_line(&results, "%-11s%s", label, value);
}

void print_path(const char *path)
{
	if (isatty(results.fd))
		output_text(&results, path);
	else
		output_raw(&results, path);
	output_raw(&results, "\n");
}

struct json json_result(void)
{
	struct json json = {.out = &results};
	json_open(&json, NULL, "{");
	return json;
}

void json_result_text(const char *key, const char *text)
{
	struct json json = json_result();
	json_string(&json, key, text);
	json_close(&json, "}");
}
