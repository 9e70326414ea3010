/* Standard output, which gets a command's results, and standard error, which gets messages. */
#pragma once

#include "json.h"

extern struct output results, messages;

/* One line on standard error; arguments may be foreign text. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A line of the results: a label, and then a value that may be foreign text. */
void row(const char *label, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A line with a path: exact for a script that will open it, and escaped for a terminal. */
void print_path(const char *path);
/* Opens an object at the top level of the results. */
struct json json_result(void);
/* A whole result, which is an object with one string. */
void json_result_text(const char *key, const char *text);
