/* An option is one row, from which parsing, the help, reloading and the name of the pins follow. */
#pragma once

#include "kinds.h"
#include "resolve.h"
#include "suggestion.h"
#include "units.h"

/* How a value is read and compared. */
struct option_type {
	int (*set)(void *target, const char *value, struct error *err);
	/* In place of `set`, for a uint64_t with a range. */
	int (*parse)(const char *text, uint64_t *ret, struct error *err);
	struct short_text (*format)(uint64_t number);
	/* Equal values have equal hashes. Without it, a value is compared by its bytes. */
	uint64_t (*hash)(const void *target);
	/* For a value of which a reload changes one part. `hash` then covers the other. */
	void (*reload_part)(void *running, const void *fresh);
};

/* When a recorder's option takes effect. A row that does not say gets the first, which is safe. */
enum option_change {
	CHANGE_WITH_NEW_RINGS, /* at the next start, which then adopts no rings */
	CHANGE_AT_START,
	CHANGE_AT_RELOAD,
};

struct recorder_settings;

struct option {
	const char *name; /* without dashes */
	char letter;
	const char *value; /* the placeholder: "[=...]" if it is optional, and NULL for a flag */
	const char *help;
	/* The help ends with a list of the kinds that have a profile, but for those with a trait.
	 */
	bool lists_kinds;
	enum kind_trait unlisted_trait;
	const struct option_type *type;
	size_t offset, bytes; /* of its member in the command's settings; see STORED_IN() */
	uint64_t least, most; /* a number's range, or the most bytes of a text; 0 for no bound */
	bool may_be_unlimited;
	const char *advice; /* added to the message for a value that is out of range */
	/* The default, as a user would type it. The help gets it, unless that ends in brackets. */
	const char *initial, *daemon_initial;

	/* The rest is for the recorder's options alone. */
	enum option_change change;
	bool is_command_line_only;
	const char *needs;     /* an option without which this one is a mistake */
	const char *waits_for; /* a reload leaves this number alone while that option differs */
	/* Whether a value that a reload takes has its full effect only after a restart. */
	bool (*needs_restart)(const struct recorder_settings *running,
			      const struct recorder_settings *fresh);
	/* Given on the command line, it first removes what contradicts it in the file. */
	void (*override_file)(struct recorder_settings *settings, const char *value);
};

#define STORED_IN(settings, member) \
	.offset = offsetof(settings, member), .bytes = sizeof(((settings *)0)->member)

/* Stores the value in the option's member of `settings`, and borrows it. */
int option_set(const struct option *option, const char *value, void *settings, struct error *err);
/* A table of options ends with an empty row, and may be NULL. */
void options_set_defaults(const struct option *options, bool is_daemon, void *settings);

typedef VEC(struct given_option {
	const struct option *option;
	const char *value;
}) given_options;

/* These are stored as a uint64_t. `seconds_type` is a duration whose unit may be left out. */
extern const struct option_type count_type, size_type, rate_type, duration_type, seconds_type;
/* A bool, a string that is not empty, bits for "runq,io", an id_list, and an enum probe_force. */
extern const struct option_type flag_type, text_type, kinds_type, ids_type, force_type;

#define ID_LIST_MAX 64
struct id_list {
	uint32_t ids[ID_LIST_MAX];
	size_t count;
};

/* The members that the rows of several commands share. */
#define CACHE_DIR_OPTION                                 \
	"cache-dir", .value = "DIR", .type = &text_type, \
		     .help = "Where probes are cached (~/.debug)"
#define FORCE_OPTION                                         \
	"force",                                             \
		.value = "[=mismatch]", .type = &force_type, \
		.help = "Use cached probes without a build-id, and unsafe\nreturn probes; or even those of another build"
#define KEEP_OPTION                                                                      \
	"keep", .value = "N", .type = &count_type, .least = 1, .may_be_unlimited = true, \
		.advice = "for no limit, write 'unlimited'"
/* A forgotten unit must not wipe out the stored snapshots. */
#define KEEP_SIZE_OPTION                                                    \
	"keep-size", .value = "SIZE", .type = &size_type, .least = 4 * KIB, \
		     .may_be_unlimited = true,                              \
		     .advice = "is the unit missing? For no limit, write 'unlimited'"
