#include "stall_rows.h"

#include "advice.h"
#include "cgroup_names.h"
#include "profiles.h"
#include "verdict.h"

static uint64_t id_or_zero(uint32_t id)
{
	return id == ID_UNKNOWN ? 0 : id;
}

static const char *shown_function(const char *function, struct pool *pool)
{
	return function ? pool_text(pool, function_text(function).text) : NULL;
}

static struct row_link link_of(const struct tree_thread *thread, struct pool *pool)
{
	const struct actor *actor = &thread->actor;
	return (struct row_link){.duration_ns = thread->ns,
				 .pid = id_or_zero(actor->pid),
				 .tid = id_or_zero(actor->tid),
				 .process = actor->process,
				 .thread_name = actor->name ?: actor->comm,
				 .function = shown_function(actor->function, pool),
				 .file = actor->file,
				 .line = actor->line,
				 .waiting_for = thread->wait ? thread->wait->what : NULL};
}

/* A long chain loses its middle. */
static void add_cause(struct stall_row *row, const struct cause_tree *tree, struct pool *pool)
{
	const struct cause *cause = &tree->cause;
	const struct actor *root = cause_root(cause);
	const struct tree_thread *waiter = cause_tree_lock_waiter(tree);
	row->fingerprint = cause_tree_fingerprint(tree);
	row->lock = waiter ? waiter->wait->what : NULL;
	row->cause = cause->type->is_unknown ? cause_unknown.name : cause->type->name;
	row->cause_detail = cause->type->fixed_detail ?: cause_detail(cause);
	row->cause_process = root->process;
	row->cause_thread_name = root->name ?: root->comm;
	row->cause_container = pool_text(pool, cgroup_container_text(root->cgroup, true).text);
	row->cause_function = shown_function(root->function, pool);
	row->common_function = shown_function(root->steady_function ?: root->function, pool);
	row->cause_file = root->file;
	row->cause_line = root->line;
	row->cause_ns = tree->alike_ns;
	for (size_t i = 0; i < tree->chain_length; i++)
		if (i < ROW_LINKS_MAX - 1 || i + 1 == tree->chain_length)
			row->links[row->link_count++] = link_of(&tree->threads.items[i], pool);
}

static void add_request(struct stall_row *row, const struct slow_request *request,
			struct pool *pool)
{
	const struct request_detail *detail = &request->facts.detail;
	struct recorded_service service = {.facts.port = detail->port,
					   .process = request->stall.name,
					   .path = request->facts.path};
	row->service = pool_text(pool, service_text(&service).message);
	row->port = detail->port;
	row->socket = request->facts.path;
	row->peer = pool_text(pool, endpoint_text(&detail->peer).text);
	row->usual_ns = detail->usual_ns;
	row->victims = request->victims;
}

void stall_row_of(const struct explanation *explanation, const struct summary *summary,
		  const char *path, struct bytes *rows)
{
	AUTO_VALUE(pool_clear) struct pool pool = {0};
	const struct stall *stall = &explanation->found.stall;
	const struct actor *victim = &explanation->tree.threads.items->actor;
	struct cgroup_names names = cgroup_names(victim->cgroup);
	bool names_service = kind_is(stall->kind, KIND_HAS_SERVICES) && *stall->name;
	struct stall_row row = {
		.id = explanation->id,
		.run_id = summary->run_id,
		.hostname = summary->hostname,
		.boot_id = summary->boot_id,
		.wall_ns = explanation->wall_ns,
		.start_ns = stall->start_ns,
		.duration_ns = stall->duration_ns,
		.open = stall->is_open,
		.kind = kind_facts(stall->kind)->name,
		.name = stall->name,
		.process = names_service ? stall->name : victim->process,
		.thread_name = victim->name ?: victim->comm,
		.pid = id_or_zero(stall->pid == ID_UNKNOWN ? victim->pid : stall->pid),
		.tid = id_or_zero(victim->tid),
		.unit = names.unit,
		.container_id = names.container.id,
		.container_name = names.container.name,
		.pod = names.container.pod,
		.namespace = names.container.namespace,
		.verdict = pool_text(&pool, stall_verdict(explanation).text),
		.advice = pool_text(&pool, stall_advice(explanation).text),
		.path = path};
	row.service = row.process;
	/* Around a step of the clock, the snapshot's own time is the best that is known. */
	if (!row.wall_ns && summary->end_wall_ns)
		row.wall_ns = summary->end_wall_ns - (summary->end_ns - stall->start_ns);
	if (explanation->found.has_request)
		add_request(&row, &explanation->found.request, &pool);
	add_cause(&row, &explanation->tree, &pool);
	stall_row_append(rows, &row);
	rows->failed |= pool.failed;
}

void stall_row_json(struct output *out, const struct stall_row *row)
{
	struct json json = {.out = out};
	json_open(&json, NULL, "{");
	json_number(&json, "time", row->wall_ns / NS_PER_S);
	for (const struct row_field *field = row_fields; field->key; field++) {
		if (field->type == ROW_TEXT)
			json_string(&json, field->key, row_text(row, field));
		else if (field->type == ROW_HEX)
			json_string(&json, field->key, hex_text(row_number(row, field)).text);
		else
			json_number(&json, field->key, row_number(row, field));
	}
	json_close(&json, "}");
}

struct error stall_row_title(const struct stall_row *row)
{
	struct error title;
	bool is_foreign = *row->cause_process && strcmp(row->cause_process, row->process) != 0;
	bool has_holder = *row->lock && strcmp(row->cause, cause_lock.name) != 0;
	error_set(&title, "%s%s%s", row->lock, has_holder ? "; " : "",
		  has_holder || !*row->lock ? row->cause : "");
	if (strcmp(row->cause, cause_unknown.name) == 0)
		return title;
	if (*row->cause_function)
		error_set(&title, "%s in %s", title.message, row->cause_function);
	else if (*row->cause_detail && strcmp(row->cause_detail, row->lock) != 0)
		error_set(&title, "%s (%s)", title.message, row->cause_detail);
	if (is_foreign)
		error_set(&title, "%s, of %s", title.message, row->cause_process);
	if (*row->cause_container &&
	    strcmp(row->cause_container, container_text(row_place(row), true).text) != 0)
		error_set(&title, "%s, in the container %s", title.message, row->cause_container);
	return title;
}
