#include "option.h"

#include "idmap.h"
#include "kinds.h"
#include "page_layout.h"

#include <stdio.h>

static int check_range(const struct option *option, uint64_t number, struct error *err)
{
	if (number >= option->least && (!option->most || number <= option->most))
		return 0;
	struct short_text (*format)(uint64_t) = option->type->format;
	if (!format)
		error_set(err, "it may have at most %zu bytes", (size_t)option->most);
	else if (option->least && option->most)
		error_set(err, "%s is not between %s and %s", format(number).text,
			  format(option->least).text, format(option->most).text);
	else
		error_set(err, "it must be at %s %s", option->most ? "most" : "least",
			  format(option->most ?: option->least).text);
	return option->advice && err ? fail(err, -ERANGE, "%s; %s", err->message, option->advice)
				     : -ERANGE;
}

int option_set(const struct option *option, const char *value, void *settings, struct error *err)
{
	void *target = (char *)settings + option->offset;
	if (option->type->set) {
		int r = value ? check_range(option, strlen(value), err) : 0;
		return r < 0 ? r : option->type->set(target, value, err);
	}
	uint64_t *number = target;
	*number = UINT64_MAX;
	if (option->may_be_unlimited && strcasecmp(value, "unlimited") == 0)
		return 0;
	int r = option->type->parse(value, number, err);
	return r < 0 ? r : check_range(option, *number, err);
}

void options_set_defaults(const struct option *options, bool is_daemon, void *settings)
{
	for (const struct option *option = options; option && option->name; option++) {
		const char *value = is_daemon && option->daemon_initial ? option->daemon_initial
									: option->initial;
		if (value)
			option_set(option, value, settings, NULL);
	}
}

static int set_flag(void *target, const char *value, struct error *err)
{
	static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(value ?: "yes", words[i]) == 0) {
			*(bool *)target = i % 2;
			return 0;
		}
	}
	return fail(err, -EINVAL, "'%.64s' is neither yes nor no", value);
}

static int set_text(void *target, const char *value, struct error *err)
{
	*(const char **)target = value;
	return *value ? 0 : fail(err, -EINVAL, "the value is empty");
}

static uint64_t hash_stored_text(const void *target)
{
	return hash_text(1, *(const char *const *)target);
}

static int set_kinds(void *target, const char *value, struct error *err)
{
	do {
		size_t length = strcspn(value, ",");
		enum latency_kind kind;
		if (kind_parse(value, length, &kind, err) < 0)
			return -EINVAL;
		*(unsigned *)target |= KIND_BIT(kind);
		value += length + strspn(value + length, ", ");
	} while (*value);
	return 0;
}

static int set_ids(void *target, const char *value, struct error *err)
{
	/* Spaces and newlines too, as pidof and pgrep print them. */
	static const char separators[] = ", \t\r\n";
	struct id_list *list = target;
	value += strspn(value, separators);
	do {
		char word[32];
		size_t length = strcspn(value, separators);
		snprintf(word, sizeof(word), "%.*s", (int)length, value);
		uint64_t id;
		if (parse_count(word, &id, NULL) < 0 || id >= TID_LIMIT)
			return fail(err, -EINVAL, "'%s' is not a process id", word);
		if (list->count == ID_LIST_MAX)
			return fail(err, -E2BIG, "at most %d ids can be given", ID_LIST_MAX);
		list->ids[list->count++] = (uint32_t)id;
		value += length + strspn(value + length, separators);
	} while (*value);
	return 0;
}

static int set_force(void *target, const char *value, struct error *err)
{
	if (value && strcasecmp(value, "mismatch") != 0)
		return fail(err, -EINVAL, "write --force, or --force=mismatch");
	enum probe_force *force = target;
	*force = value || *force == FORCE_MISMATCH ? FORCE_MISMATCH : FORCE_NO_ID;
	return 0;
}

const struct option_type count_type = {.parse = parse_count, .format = count_text};
const struct option_type size_type = {.parse = parse_size, .format = size_text};
const struct option_type rate_type = {.parse = parse_rate, .format = count_text};
const struct option_type duration_type = {.parse = parse_duration, .format = duration_text};
const struct option_type seconds_type = {.parse = parse_seconds, .format = duration_text};
const struct option_type flag_type = {.set = set_flag};
const struct option_type text_type = {.set = set_text, .hash = hash_stored_text};
const struct option_type kinds_type = {.set = set_kinds};
const struct option_type ids_type = {.set = set_ids};
const struct option_type force_type = {.set = set_force};
