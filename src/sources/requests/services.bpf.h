/* The table of services: their figures, their thresholds, and the records of their slow ones. */
#pragma once

#include "request_shared.h"
#include "sockets.bpf.h"

#define SERVICE_PROBES 16
#define MILLISECOND 1000000ULL

DEFINE_MAP(lb_services, ARRAY, __u32, struct service, SERVICES_MAX, BPF_F_MMAPABLE);
/* The loader sizes it. */
DEFINE_MAP(lb_figures, ARRAY, __u32, struct service_figures, 1, BPF_F_MMAPABLE);

/* The recorder frees a service that has long been unused, so a number alone may be stale. */
static __always_inline struct service *service_at(__u32 number)
{
	__u32 index = number - 1;
	return bpf_map_lookup_elem(&lb_services, &index);
}

static __always_inline int service_is(__u32 number, __u32 key)
{
	const struct service *service = service_at(number);
	return service && (__u32)service->key == key;
}

struct service_name {
	char process[COMM_BYTES];
	char address[SOCKET_PATH_BYTES];
} __attribute__((aligned(8)));

/* Returns the number of the entry that has this key or, if it may, has just been given it; or 0. */
SUBPROGRAM int service_probe(__u64 key, __u32 probe, __u32 may_take)
{
	__u32 number = ((key >> 32) + probe) % SERVICES_MAX + 1;
	struct service *service = service_at(number);
	if (!service)
		return 0;
	__u64 found = may_take ? __sync_val_compare_and_swap(&service->key, 0, key) : service->key;
	return found == key || (may_take && !found) ? (int)number : 0;
}

/* The first round only searches, since a freed entry may lie before this key's. */
static __always_inline int service_search(__u64 key)
{
	int number = 0;
#pragma nounroll
	for (__u32 probe = 0; probe < 2 * SERVICE_PROBES && !number; probe++)
		number = service_probe(key, probe % SERVICE_PROBES, probe / SERVICE_PROBES);
	return number;
}

/*
 * Tells containers apart, with either version of cgroups. It is 0 for the host's own processes,
 * whose cgroups may be as short-lived as a login.
 */
static __always_inline __u64 container_key(const struct task_struct *task)
{
	if (!is_contained(task))
		return 0;
	__u64 key = task->cgroups->dfl_cgrp->kn->id;
	if (bpf_core_field_exists(task->se.cfs_rq))
		key ^= task->se.cfs_rq->tg->css.cgroup->kn->id << 32;
	return key;
}

/* This and the next are apart from their caller, since Linux 6.1 has little stack left by then. */
SUBPROGRAM __u64 service_key_of(const struct service_name *name, __u32 kind)
{
	if (!measures(LATENCY_REQUEST) || !name)
		return 0;
	__u64 key = kind ^ container_key(bpf_get_current_task_btf()) * 0x9e3779b97f4a7c15ULL;
	for (unsigned i = 0; i < sizeof(*name) / sizeof(__u64); i++) {
		key = (key ^ ((const __u64 *)name)[i]) * 0x9e3779b97f4a7c15ULL;
		key ^= key >> 29;
	}
	return key | 1;
}

/* If two programs make it at once, they write the same. */
SUBPROGRAM int service_fill(__u32 number, const struct service_name *name, __u32 kind, __u32 port)
{
	struct service *service = service_at(number);
	if (!service || !name || service->kind)
		return 0;
	*(struct service_name *)service->process = *name;
	service->port = port;
	/* Pairs with the load in service_entry(). */
	bpf_order_stores();
	STORE(service->kind, kind);
	return 0;
}

/* Of the current process. Returns its number, or 0 if the table has no room. */
SUBPROGRAM int service_intern(const struct service_name *name, __u32 kind, __u32 port)
{
	if (!measures(LATENCY_REQUEST) || !name)
		return 0;
	int number = service_search(service_key_of(name, kind));
	struct service *service = service_at(number);
	const struct task_struct *task = bpf_get_current_task_btf();
	if (service && is_contained(task) && service->contained_pid != pid_of(task))
		service->contained_pid = pid_of(task);
	service_fill(number, name, kind, port);
	return number;
}

static __always_inline struct service_figures *service_figures_of(__u32 number, __u32 cpu_id)
{
	__u32 index = (cpu_id & settings.service_stripe_mask) * SERVICES_MAX + number - 1;
	return bpf_map_lookup_elem(&lb_figures, &index);
}

/* Counts one that the service did not hold back. `ids` has the pid in its upper half. */
static __always_inline void service_count(enum latency_kind kind, __u32 number, __u64 end_ns,
					  __u64 ns, __u64 ids)
{
	__u32 cpu_id = bpf_get_smp_processor_id();
	struct service_figures *figures = service_figures_of(number, cpu_id);
	struct cpu_latency *cpu = cpu_latency(cpu_id);
	if (!figures || !cpu)
		return;
	profile_count(cpu, kind, ns);
	histogram_count(&figures->histogram, ns);
	__u64 max_ns = LOAD(figures->max_ns);
	if (unlikely(ns > max_ns || figures->max_epoch != control.epoch) &&
	    __sync_val_compare_and_swap(&figures->max_ns, max_ns, ns) == max_ns) {
		figures->max_end_ns = end_ns;
		figures->max_pid = ids >> 32;
		figures->max_tid = ids;
		figures->max_epoch = control.epoch;
	}
	note_delay(kind, ids, end_ns, ns);
}

/* A slow request or a late loop, on its way to the ring. */
struct service_report {
	struct occurrence what;
	struct request_detail detail;
	__u64 end_ns;
	__u32 uid, service_number;
};

/* The programs that make reports. Those for older kernels take the places of their successors. */
enum reporter {
	BY_ARRIVAL,
	BY_READ,
	BY_SEND,
	BY_STATE,
	BY_OLD_UNIX_READ,
	BY_OLD_UNIX_SEND,
	BY_OLD_UNIX_PAGE,
	BY_SWITCH,
	BY_TICK,
	REPORTER_COUNT
};

/* A report would not fit the stack. No program starts on a CPU where it is still under way. */
DEFINE_MAP(lb_reports, PERCPU_ARRAY, __u32, struct service_report, REPORTER_COUNT, 0);

static __always_inline struct service_report *service_report_begin(__u32 reporter)
{
	struct service_report *report = bpf_map_lookup_elem(&lb_reports, &reporter);
	if (report)
		*report = (struct service_report){0};
	return report;
}

/* Returns the rule's time if it applies, with the lowest bit set for `auto`; else 0. */
SUBPROGRAM __u64 service_rule_at(__u32 number, __u64 version, __u64 index)
{
	const struct service *service = service_at(number);
	barrier_var(index);
	if (!measures(LATENCY_REQUEST) || !service || index >= RULES_MAX)
		return 0;
	const struct slow_rule *rule = &control.rule_sets[version % 2].items[index];
	struct rule_subject subject = {.kind = service->kind,
				       .name = service->address,
				       .name_bytes = SOCKET_PATH_BYTES,
				       .thread = service->process,
				       .process = service->process};
	return rule_applies(rule, &subject) ? rule->ns << 1 | (rule->is_auto & 1) : 0;
}

SUBPROGRAM __u64 service_rule(__u32 number, __u64 version)
{
	__u32 count = control.rule_sets[version % 2].count;
	for (__u32 i = 0; i < RULES_MAX && i < count; i++) {
		__u64 rule = service_rule_at(number, version, i);
		if (rule)
			return rule;
	}
	return 0;
}

/* Fills in what follows from the service: its name, its usual time and its threshold. */
SUBPROGRAM int service_describe(struct service_report *report)
{
	const struct service *service = report ? service_at(report->service_number) : NULL;
	if (!measures(LATENCY_REQUEST) || !service)
		return 0;
	__u64 rule = 0;
	for (int i = 0; i < RULE_ATTEMPTS_MAX; i++) {
		/* These two loads pair with the store in latency_rules_apply(). */
		__u64 version = LOAD(control.rules_version);
		rule = service_rule(report->service_number, version);
		if (LOAD(control.rules_version) == version)
			break;
	}
	struct request_detail *detail = &report->detail;
	__builtin_memcpy(report->what.name, service->process, COMM_BYTES);
	report->what.key = service->key;
	report->what.flags = OCCURRENCE_IN_SCOPE;
	detail->port = service->port;
	detail->usual_ns = service->usual_ns;
	detail->threshold_ns = rule ? rule >> 1 : NEVER_NS;
	if (rule & 1) {
		detail->flags |= REQUEST_IS_AUTO;
		if (detail->threshold_ns < AUTO_FACTOR * detail->usual_ns)
			detail->threshold_ns = AUTO_FACTOR * detail->usual_ns;
	}
	return 1;
}

SUBPROGRAM __u64 service_record_attempt(const struct service_report *report)
{
	const struct service *service = report ? service_at(report->service_number) : NULL;
	if (!measures(LATENCY_REQUEST) || !service)
		return 0;
	struct record {
		struct sized_record header;
		struct occurrence what;
		struct request_detail detail;
		__u64 path[SOCKET_PATH_BYTES / sizeof(__u64)];
	};
	struct ring_attempt attempt = {.writer = RING(latency)};
	struct record *record = ring_attempt_begin(&attempt, sizeof(*record), sizeof(*record));
	if (!record)
		return 0;
	record->what = report->what;
	record->what.lag_ns = attempt.now_ns > report->end_ns ? attempt.now_ns - report->end_ns : 0;
	record->detail = report->detail;
	__u32 bytes = offsetof(struct record, path);
	if (report->detail.peer.family == FAMILY_UNIX) {
		for (unsigned i = 0; i < SOCKET_PATH_BYTES / sizeof(__u64); i++)
			record->path[i] = ((const __u64 *)service->address)[i];
		bytes = sizeof(*record);
	}
	record->header = (struct sized_record){
		.head = record_head(TAG_SIZED, attempt.writer.delta_ns),
		.type = REQUEST_RECORD,
		.bytes = bytes,
	};
	return ring_attempt_commit(&attempt, bytes);
}

/*
 * Thousands of victims would push the evidence for their stall out of the ring. So these records
 * may fill a part of it in any one second, and held replies only a part of that.
 */
#define RECORD_BURST_NS (1000 * MILLISECOND)
#define HELD_BURST_NS (RECORD_BURST_NS / 8)

static __always_inline void service_write_record(const struct service_report *report,
						 int is_trigger)
{
	struct cpu_latency *cpu = this_cpu();
	if (!cpu)
		return;
	__u64 now_ns = report->end_ns, spent_ns = cpu->requests_spent_ns;
	int is_held = report->detail.flags & REQUEST_IS_HELD;
	if (is_trigger || spent_ns <= now_ns + (is_held ? HELD_BURST_NS : RECORD_BURST_NS)) {
		cpu->requests_spent_ns =
			(spent_ns > now_ns ? spent_ns : now_ns) + settings.request_record_cost_ns;
		RING_RETRY(latency, service_record_attempt(report));
	} else if (!is_held) {
		ring_count_lost(&(struct ring_writer)RING(latency));
	}
}

static __always_inline int may_be_held(const struct service_report *report)
{
	__u32 flags = report->detail.flags, wanted = REQUEST_IN_FUTEX | REQUEST_IS_AUTO;
	return (flags & wanted) == wanted &&
	       ((flags & REQUEST_WOKEN_IDLY) || report->detail.outcome != REQUEST_ANSWERED);
}

/* Returns whether it has reached the recorder. */
SUBPROGRAM int service_trigger(const struct service_report *report)
{
	if (!measures(LATENCY_REQUEST) || !report)
		return 0;
	struct breach *breach = breach_begin(&lb_breaches, report->uid, 0, report->end_ns);
	if (!breach)
		return 0;
	breach->end_ns = report->end_ns;
	breach->who.what = report->what;
	breach->who.what.flags |= may_be_held(report) ? OCCURRENCE_MAY_BE_HELD : 0;
	breach->who.uid = report->uid;
	breach->who.table_index = 0;
	__builtin_memcpy(breach->who.comm, report->what.name, COMM_BYTES);
	__builtin_memcpy(breach->who.process, report->what.name, COMM_BYTES);
	bpf_ringbuf_submit(breach, BPF_RB_FORCE_WAKEUP);
	return 1;
}

/* Triggers on one that has ended, and gives it a record if it is worth one. */
static __always_inline void service_finish(const struct service_report *report)
{
	const struct request_detail *detail = &report->detail;
	__u64 ns = report->what.duration_ns;
	int is_held = detail->flags & REQUEST_IS_HELD;
	/* A record can say that it ended only so long ago, and a slow download can take longer. */
	if ((is_held && detail->outcome != REQUEST_ANSWERED) ||
	    (bpf_ktime_get_ns() - report->end_ns + MILLISECOND) >> 32)
		return;
	int is_slow = ns >= detail->threshold_ns;
	/* A rule with a time holds for every reply. The snapshot waits for the record. */
	int is_trigger = is_slow && !(is_held && (detail->flags & REQUEST_IS_AUTO)) &&
			 service_trigger(report);
	if (is_slow || ns >= (is_held ? AUTO_LEAST_NS : detail->usual_ns))
		service_write_record(report, is_trigger);
}
