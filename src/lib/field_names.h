/* Finds the names of an event's fields in the text that the program gave. */
#pragma once

#include "common.h"

struct field_name {
	const char *text;
	size_t length;
};

/* Reads the text of a macro's arguments, of which `count` are fields. */
void field_names_from_arguments(const char *text, unsigned count, struct field_name *fields)
	PRIVATE(field_names_from_arguments);
/* Reads "id:int,path:string". Returns the shape's type bits, or -1. */
int32_t field_names_from_list(const char *text, struct field_name *fields)
	PRIVATE(field_names_from_list);
