#include "html_waits.h"

#include "code_site.h"
#include "request.h"
#include "waits.h"

uint32_t html_waits_add(struct html_scene *scene, struct html_waits *waits, uint32_t tid,
			const struct segment *segment)
{
	const struct state *state = scene->evidence.state;
	struct stack_tree *stacks = &scene->stacks;
	struct wait wait = {0};
	if (segment_is_wait(segment)) {
		wait = wait_describe(&scene->evidence, tid, segment);
	} else {
		struct thread_stacks seen = evidence_wait_stacks(&scene->evidence, tid, segment);
		wait.stack = seen.first != seen.end ? &seen.first->stack : NULL;
	}
	if (!wait.stack && !wait.reason && !wait.interrupt)
		return 0;
	struct html_wait own = {
		.stack = html_stack(stacks, wait.stack, state),
		.interrupt_stack =
			html_stack(stacks, wait.interrupt ? &wait.interrupt->stack : NULL, state),
		.reason = html_text(stacks, wait.reason ? wait.reason->what : NULL),
		.function = html_text(stacks, site_of_waiting_stack(wait.stack, state).function),
		.peer = html_text(stacks,
				  wait.socket ? endpoint_text(&wait.socket->peer).text : ""),
		.file = html_text(stacks, wait.file),
		.is_for_lock = wait.reason && wait.reason->cause == &cause_lock,
		.was_sent_a_packet = wait_ended_by_loopback(&wait, state)};
	uint32_t index =
		idmap_intern(&waits->by_hash, hash_bytes(0, &own, sizeof(own)), &waits->all, own);
	scene->failed |= index == NO_INDEX;
	return index + 1;
}

void html_waits_write(struct json *json, const struct html_waits *waits)
{
	json_open(json, "waits", "[");
	vec_each(wait, &waits->all)
		json_numbers(json, wait->stack, wait->interrupt_stack, wait->reason, wait->function,
			     wait->peer, wait->file, wait->is_for_lock, wait->was_sent_a_packet);
	json_close(json, "]");
}

void html_waits_clear(struct html_waits *waits)
{
	vec_clear(&waits->all);
	idmap_clear(&waits->by_hash);
}
