/* The table of the names and types of events. */
#pragma once

#include "field_names.h"

/* Returns the definition's id, or 0 if the table is full. */
uint16_t definition_add(const char *name, uint32_t shape, const struct field_name *fields)
	PRIVATE(definition_add);
/* NULL unless `id` is a whole definition. */
const struct app_definition *definition_get(uint32_t id) PRIVATE(definition_get);
/* Copies all definitions, now and from now on, to a ring file. */
void definitions_mirror(struct page *mirror) PRIVATE(definitions_mirror);
