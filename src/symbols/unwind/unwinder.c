#include "unwinder.h"

#include "location_records.h"

bool stack_copy_load(const struct stack_copy *copy, uint64_t address, uint64_t *ret)
{
	struct cursor memory = cursor_over(copy->bytes.data, copy->bytes.size);
	return cursor_take(&memory, address - copy->address) &&
	       cursor_copy(&memory, ret, sizeof(*ret));
}

void unwind_add_location(struct unwind_frame *frame, const struct location *location,
			 bool has_address)
{
	struct unwound *result = frame->result;
	if (result && result->located_count < ARRAY_SIZE(result->located))
		result->located[result->located_count++] = (struct located_frame){
			.location_id = location_emit(location, &result->emitted, result->emit,
						     result->context),
			.position = result->address_count - 1,
			.has_address = has_address};
}
