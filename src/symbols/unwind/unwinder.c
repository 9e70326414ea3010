#include "unwinder.h"

bool stack_copy_load(const struct stack_copy *copy, uint64_t address, uint64_t *ret)
{
	struct cursor memory = cursor_over(copy->bytes.data, copy->bytes.size);
	return cursor_take(&memory, address - copy->address) &&
	       cursor_copy(&memory, ret, sizeof(*ret));
}

/* The id is a hash of the contents, so that the several look-ups for one file agree on it. */
static uint64_t emit_location(struct unwound *result, const struct location *location)
{
	struct state_record record = {
		.type = STATE_LOCATION,
		.location = {.caller_id =
				     location->caller ? emit_location(result, location->caller) : 0,
			     .line = location->line},
		.text = {location->function, location->file ?: ""}};
	memccpy(record.location.language, location->language, 0, LANGUAGE_BYTES - 1);
	uint64_t id = hash_bytes(0, &record.location, sizeof(record.location));
	for (size_t i = 0; i < ARRAY_SIZE(record.text); i++)
		id = hash_bytes(id, record.text[i], strlen(record.text[i]) + 1);
	record.location.id = id | 1;
	if (idmap_mark(&result->emitted, record.location.id))
		result->emit(result->context, &record);
	return record.location.id;
}

void unwind_add_location(struct unwind_frame *frame, const struct location *location,
			 bool has_address)
{
	struct unwound *result = frame->result;
	if (result && result->located_count < ARRAY_SIZE(result->located))
		result->located[result->located_count++] =
			(struct located_frame){.location_id = emit_location(result, location),
					       .position = result->address_count - 1,
					       .has_address = has_address};
}
