/* What a change of a recorder's settings takes, going by the rows of their options. */
#include "idmap.h"
#include "recorder_settings.h"

static uint64_t hash_value(const struct option *option, const struct recorder_settings *settings)
{
	const void *member = (const char *)settings + option->offset;
	return option->type->hash ? option->type->hash(member)
				  : hash_bytes(1, member, option->bytes);
}

static bool reload_takes(const struct option *option, const struct recorder_settings *running,
			 const struct recorder_settings *fresh)
{
	const struct option *other = option->waits_for ? recorder_option(option->waits_for) : NULL;
	return option->change == CHANGE_AT_RELOAD &&
	       (!other || hash_value(other, running) == hash_value(other, fresh));
}

void recorder_settings_compare(const struct recorder_settings *running,
			       const struct recorder_settings *fresh, struct error *keys)
{
	*keys = (struct error){""};
	for (const struct option *option = recorder_options; option->name; option++)
		if ((!reload_takes(option, running, fresh) &&
		     hash_value(option, running) != hash_value(option, fresh)) ||
		    (option->needs_restart && option->needs_restart(running, fresh)))
			error_set(keys, "%s%s%s", keys->message, *keys->message ? ", " : "",
				  option->name);
}

void recorder_settings_update(struct recorder_settings *running,
			      const struct recorder_settings *fresh)
{
	for (const struct option *option = recorder_options; option->name; option++) {
		void *to = (char *)running + option->offset;
		const void *from = (const char *)fresh + option->offset;
		if (reload_takes(option, running, fresh))
			memcpy(to, from, option->bytes);
		else if (option->type->reload_part)
			option->type->reload_part(to, from);
	}
}

uint64_t recorder_settings_ring_hash(const struct recorder_settings *settings)
{
	uint64_t hash = 1;
	for (const struct option *option = recorder_options; option->name; option++)
		if (option->change == CHANGE_WITH_NEW_RINGS)
			hash = hash_words((uint64_t[]){hash, hash_value(option, settings)}, 2);
	return hash;
}
