#include "app_output.h"

#include <math.h>

static const struct {
	const char *kind, *phase;
} kinds[APP_KIND_END] = {
	[APP_EVENT] = {"event"},
	[APP_BEGIN] = {"span", "begin"},
	[APP_END] = {"span", "end"},
	[APP_ASYNC_BEGIN] = {"async", "begin"},
	[APP_ASYNC_END] = {"async", "end"},
	[APP_COUNTER] = {"counter"},
};

static void output_value(struct output *out, const struct app_value *value, bool json)
{
	bool is_float = value->type == APP_FLOAT || value->type == APP_DOUBLE;
	/* JSON has no number for an address, for NaN or for infinity. */
	bool quoted = value->text || (json && (value->type == APP_POINTER ||
					       (is_float && !isfinite(app_value_double(value)))));
	output_raw(out, quoted ? "\"" : "");
	if (value->type == APP_INT)
		output_signed(out, (int64_t)value->bits);
	else if (value->type == APP_UINT)
		output_number(out, value->bits);
	else if (value->type == APP_BOOL)
		output_raw(out, value->bits ? "true" : "false");
	else if (value->type == APP_POINTER)
		output_hex(out, value->bits);
	else if (is_float)
		output_raw(out, app_float_text(value).text);
	else if (value->text)
		output_json_text(out, value->text);
	else
		output_raw(out, "null");
	output_raw(out, quoted ? "\"" : "");
}

void output_app_text(struct output *out, const struct event *event)
{
	const struct definition *definition = event->app.definition;
	const char *phase = kinds[shape_kind(definition->shape)].phase;
	output_text(out, definition->name);
	if (phase) {
		output_raw(out, " ");
		output_raw(out, phase);
	}
	for (unsigned i = 0; shape_type(definition->shape, i); i++) {
		output_raw(out, " ");
		output_text(out, definition->fields[i]);
		output_raw(out, "=");
		output_value(out, &event->app.values[i], false);
		output_raw(out, event->app.values[i].cut ? "..." : "");
	}
	output_raw(out, "\n");
}

void output_app_json(struct json *json, const struct event *event)
{
	const struct definition *definition = event->app.definition;
	enum app_kind kind = shape_kind(definition->shape);
	unsigned count = shape_fields(definition->shape), cut = 0;
	json_string(json, "event", definition->name);
	json_string(json, "kind", kinds[kind].kind);
	if (kinds[kind].phase)
		json_string(json, "phase", kinds[kind].phase);
	json_open(json, "fields", "{");
	for (unsigned i = 0; i < count; i++) {
		json_foreign_key(json, definition->fields[i]);
		output_value(json->out, &event->app.values[i], true);
		cut += event->app.values[i].cut;
	}
	json_close(json, "}");
	if (!cut)
		return;
	json_open(json, "cut", "[");
	for (unsigned i = 0; i < count; i++)
		if (event->app.values[i].cut)
			json_string(json, NULL, definition->fields[i]);
	json_close(json, "]");
}
