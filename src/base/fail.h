/* The one way to fail: a negative errno, and a message that names the thing and the remedy. */
#pragma once

#include <errno.h>

struct error {
	char message[1024];
};

/* Both accept NULL for `err`, and keep errno. */
void error_set(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
void error_set_errno(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* errno as a return value: always negative. */
static inline int negative_errno(void)
{
	int code = -errno;
	return code < 0 ? code : -EIO;
}

/* Sets the message and evaluates to `code`. */
#define fail(err, code, ...) (error_set(err, __VA_ARGS__), (code))

/* The same, with ": " and the text of the negative errno `code` appended. */
#define fail_code(err, code, ...)                            \
	({                                                   \
		int failure = (code);                        \
		error_set_errno(err, -failure, __VA_ARGS__); \
		failure;                                     \
	})
#define fail_errno(err, ...) fail_code(err, negative_errno(), __VA_ARGS__)
#define fail_memory(err) fail(err, -ENOMEM, "out of memory")
