#include "sentences.h"

#include "demangle.h"
#include "units.h"

#include <stdarg.h>
#include <stdio.h>

#define FUNCTION_MAX_BYTES 200
#define THREAD_NAME_MAX_BYTES 100
#define REPEATS_LEAST 5

void add_text(struct sentences *out, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsnprintf(out->text + out->length, sizeof(out->text) - out->length, format, args);
	va_end(args);
	out->length += strlen(out->text + out->length);
}

void add_phrase(struct sentences *out, const char *phrase, const char *const *values)
{
	while (*phrase) {
		const char *const *value = values;
		while (*value && strncmp(phrase, *value, strlen(*value)) != 0)
			value += 2;
		size_t length = *value ? strlen(*value) : 1 + strcspn(phrase + 1, "{");
		if (*value)
			add_text(out, "%s", value[1]);
		else
			add_text(out, "%.*s", (int)length, phrase);
		phrase += length;
	}
}

struct sentences actor_text(const struct actor *actor)
{
	struct sentences out = {""};
	if (actor->tid == ID_UNKNOWN)
		add_text(&out, "an unknown thread");
	else if (!actor->tid)
		add_text(&out, "the idle task");
	else if (actor->name || actor->comm)
		add_text(&out, "%.*s (%u)", THREAD_NAME_MAX_BYTES, actor->name ?: actor->comm,
			 actor->tid);
	else
		add_text(&out, "thread %u", actor->tid);
	return out;
}

struct sentences of_container_text(const struct actor *actor, const struct actor *beside)
{
	struct cgroup_names own = cgroup_names(actor->cgroup),
			    other = cgroup_names(beside ? beside->cgroup
							: (struct recorded_cgroup){0});
	struct sentences out = {""};
	bool shares_pod = strcmp(own.container.pod, other.container.pod) == 0;
	if (*own.container.id && strcmp(own.container.id, other.container.id) != 0)
		add_text(&out, " of the container %s",
			 container_text(place_names_of(&own), shares_pod).text);
	return out;
}

struct sentences function_text(const char *function)
{
	struct sentences out = {""};
	AUTO_FREE char *plain = strstr(function, "::") ? source_name(function) : NULL;
	function = plain && *plain ? plain : function;
	add_text(&out, "%.*s", (int)LESSER(function_stem_length(function), FUNCTION_MAX_BYTES),
		 function);
	return out;
}

bool cause_is_repeated(const struct cause *cause)
{
	return cause->type->repeated_phrase && cause->activity_count >= REPEATS_LEAST;
}

void add_cause_phrase(struct sentences *out, const char *phrase, const struct cause *cause)
{
	const struct actor *culprit = cause_root(cause);
	const char *detail = cause_detail(cause);
	struct sentences cpu = {""}, other = {""}, root = actor_text(culprit);
	struct sentences function = culprit->function ? function_text(culprit->function) : root;
	struct container_text container = cgroup_container_text(culprit->cgroup, true);
	struct sentences limited = *container.text ? (struct sentences){""} : root;
	if (*container.text)
		add_text(&limited, "the container %s", container.text);
	add_text(&cpu, "%u", cause->cpu);
	add_text(&other, "%s%s%s", cause->other.is_real_time ? "the real-time thread " : "",
		 actor_text(&cause->other).text,
		 of_container_text(&cause->other, &cause->actor).text);
	add_phrase(out, phrase,
		   (const char *[]){"{cpu}", cpu.text, "{other}", other.text, "{root}", root.text,
				    "{container}", limited.text, "{function}", function.text,
				    "{count}", count_text(cause->activity_count).text, "{detail}",
				    detail ? detail : "something", "{own}",
				    cause->connection.own.text, "{peer}",
				    *cause->connection.peer.text ? cause->connection.peer.text
								 : "the other end",
				    NULL});
}
