#include "location_records.h"

/* The id is a hash of the contents, so that the several look-ups for one file agree on it. */
uint64_t location_emit(const struct location *location, struct idmap *emitted, record_callback emit,
		       void *context)
{
	struct state_record record = {
		.type = STATE_LOCATION,
		.location = {.caller_id = location->caller ? location_emit(location->caller,
									   emitted, emit, context)
							   : 0,
			     .line = location->line},
		.text = {location->function, location->file ?: ""}};
	memccpy(record.location.language, location->language, 0, LANGUAGE_BYTES - 1);
	uint64_t id = hash_bytes(0, &record.location, sizeof(record.location));
	for (size_t i = 0; i < 2; i++)
		id = hash_bytes(id, record.text[i], strlen(record.text[i]) + 1);
	record.location.id = id | 1;
	if (idmap_mark(emitted, record.location.id))
		emit(context, &record);
	return record.location.id;
}
