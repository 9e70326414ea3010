/* The places in programs' sources that frames refer to. */
#include "state_tables.h"

static uint64_t code_key(uint64_t file_id, uint64_t offset)
{
	return hash_words((uint64_t[]){file_id, offset}, 2);
}

/* A record may refer only to earlier ones, so that no chain of callers can be a circle. */
bool locations_add(struct state *state, const struct state_record *record)
{
	if (record->type == STATE_CODE_LOCATION) {
		uint32_t index =
			idmap_get(&state->location_by_id, record->code_location.location_id);
		uint64_t key =
			code_key(record->code_location.file_id, record->code_location.offset);
		return index == NO_INDEX || idmap_put(&state->location_by_code, key, index);
	}
	const struct location_facts *facts = &record->location;
	struct stored_location stored = {
		.location = {.function = record->text[0],
			     .file = *record->text[1] ? record->text[1] : NULL,
			     .line = facts->line},
		.caller = idmap_get(&state->location_by_id, facts->caller_id),
	};
	memcpy(stored.location.language, facts->language, LANGUAGE_BYTES - 1);
	const struct stored_location *caller = vec_at(&state->locations, stored.caller);
	stored.depth = caller ? caller->depth + 1 : 0;
	if (!facts->id || !*record->text[0] || state_location(state, facts->id) ||
	    (facts->caller_id && !caller) || stored.depth == INLINED_DEPTH_MAX)
		return true;
	return idmap_push(&state->location_by_id, facts->id, &state->locations, stored);
}

/* Points a name to the copy that locations of that function have, if any. Returns the name's key.
 */
static uint64_t share_name(const struct state *state, const struct idmap *by_name,
			   const char **name)
{
	uint64_t key = hash_bytes(0, *name, strlen(*name));
	const struct stored_location *first = vec_at(&state->locations, idmap_get(by_name, key));
	if (first && strcmp(first->location.function, *name) == 0)
		*name = first->location.function;
	return key;
}

bool locations_finish(struct state *state)
{
	AUTO_VALUE(idmap_clear) struct idmap by_name = {0};
	for (uint32_t i = 0; i < state->locations.count; i++) {
		struct stored_location *stored = &state->locations.items[i];
		if (stored->caller != NO_INDEX)
			stored->location.caller = &state->locations.items[stored->caller].location;
		if (!idmap_put(&by_name, share_name(state, &by_name, &stored->location.function),
			       i))
			return false;
	}
	for (size_t i = 0; by_name.count && i < state->symbols.count; i++)
		share_name(state, &by_name, &state->symbols.items[i].name);
	return true;
}

static const struct location *location_at(const struct state *state, uint32_t index)
{
	return index < state->locations.count ? &state->locations.items[index].location : NULL;
}

const struct location *state_location(const struct state *state, uint64_t id)
{
	return location_at(state, idmap_get(&state->location_by_id, id));
}

const struct location *state_code_location(const struct state *state, uint64_t file_id,
					   uint64_t offset)
{
	return location_at(state, idmap_get(&state->location_by_code, code_key(file_id, offset)));
}

bool state_has_locations(const struct state *state)
{
	return state->locations.count;
}
