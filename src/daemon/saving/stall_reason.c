#include "stall_reason.h"

#include "units.h"

#include <stdio.h>

struct error stall_reason(const struct stall *stall, const char *comm, bool has_ended)
{
	struct error text;
	char task[64] = "";
	if (comm && *comm)
		snprintf(task, sizeof(task), "%.15s (%u)", comm, stall->tid);
	if (stall->kind == LATENCY_CRASH) {
		error_set(&text, "%s died of %s", task, stall->name);
		return text;
	}
	bool names_task = *task && !*stall->name;
	const char *joint = kind_facts(stall->kind)->name_joint;
	bool goes_on = stall->is_open && !has_ended;
	error_set(&text, "%s%s%s %s %s%s", kind_facts(stall->kind)->name,
		  names_task	 ? " of "
		  : *stall->name ? (joint ? joint : " ")
				 : "",
		  names_task ? task : stall->name,
		  goes_on	   ? "has taken"
		  : stall->is_open ? "took at least"
				   : "took",
		  duration_text(stall->duration_ns).text, goes_on ? " so far" : "");
	return text;
}
