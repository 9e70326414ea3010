/* Learns which thread a program in a pid namespace means by its own tid. */
#pragma once

#include "vec.h"

struct inner_ids;

/* NULL where the kernel does not allow it; such threads' events then have no tid. */
struct inner_ids *inner_ids_new(void);
void inner_ids_free(struct inner_ids *ids);
/* Appends to a record string. Accepts NULL. */
void inner_ids_drain(struct inner_ids *ids, struct bytes *records);
