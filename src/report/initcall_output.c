#include "initcall_output.h"

#include "formatted.h"

#include <inttypes.h>

void show_initcalls_text(const struct initcalls *initcalls, uint64_t rows)
{
	uint64_t total_ns = 0;
	vec_each(call, &initcalls->all)
		total_ns += call->duration_ns;
	output_line(&results, "initcalls: %s, which took %s in all",
		    count_text(initcalls->all.count).text, duration_text(total_ns).text);
	output_line(&results, "%10s %14s %7s  %-9s %s", "TOOK", "START", "RESULT", "LEVEL",
		    "FUNCTION");
	for (size_t i = 0; i < LESSER(initcalls->all.count, rows); i++) {
		const struct initcall *call = &initcalls->all.items[i];
		struct formatted result = formatted("%" PRId64, call->result),
				 address = formatted("%#" PRIx64, call->address);
		output_line(
			&results, "%10s %14s %7s  %-9s %s%s%s%s",
			duration_text(call->duration_ns).text, seconds_text(call->start_ns).text,
			call->is_open ? "running" : result.text,
			call->level    ? call->level
			: call->module ? "module"
				       : "?",
			call->function ? call->function : address.text, call->module ? " [" : "",
			call->module ? call->module : "", call->module ? "]" : "");
	}
	if (initcalls->all.count > rows)
		output_line(&results, "  and %s shorter ones; see --rows",
			    count_text(initcalls->all.count - rows).text);
}

void show_initcalls_json(struct json *json, const struct initcalls *initcalls, uint64_t rows)
{
	json_open(json, "initcalls", "[");
	for (size_t i = 0; initcalls && i < LESSER(initcalls->all.count, rows); i++) {
		const struct initcall *call = &initcalls->all.items[i];
		json_open(json, NULL, "{");
		json_string(json, "function", call->function);
		json_string(json, "module", call->module);
		json_address(json, "address", call->address);
		json_string(json, "level", call->level);
		json_number(json, "start_ns", call->start_ns);
		json_number(json, "duration_ns", call->duration_ns);
		json_key(json, "result");
		if (call->is_open)
			output_raw(json->out, "null");
		else
			output_signed(json->out, call->result);
		json_close(json, "}");
	}
	json_close(json, "]");
}
