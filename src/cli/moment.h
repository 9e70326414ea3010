/* A time within a snapshot, as --from and --to take it. */
#pragma once

#include "command.h"

struct moment {
	enum {
		MOMENT_UNSET,
		MOMENT_MONOTONIC,
		MOMENT_WALL,
		MOMENT_AFTER_START,
		MOMENT_BEFORE_END
	} kind;
	uint64_t ns;
};

/* Takes "1234.5", a `time_ns` from JSON, "+2s", "-500ms", or a date and time. */
extern const struct option_type moment_type;
#define FROM_OPTION                                    \
	"from", .value = "TIME", .type = &moment_type, \
		.help = "From this time on: a printed time, +2s from the\nstart, or -2s from the end"
#define TO_OPTION \
	"to", .value = "TIME", .type = &moment_type, .help = "Up to and including this time"

/* Takes a date, or how long ago: "2h". It is stored as nanoseconds since 1970. */
extern const struct option_type since_type;
#define SINCE_OPTION                                   \
	"since", .value = "TIME", .type = &since_type, \
		 .help = "Only the stalls since this date, or of so long: 2h"

/* Leaves *time_ns as it is for an unset one. */
int moment_resolve(const struct moment *moment, const struct reader *reader, uint64_t *time_ns,
		   struct error *err);
/* Resolves --from and --to, by default all times. Says what is wrong; returns an exit status. */
int moments_resolve(const struct moment *from, const struct moment *to, const struct reader *reader,
		    uint64_t *from_ns, uint64_t *to_ns);
