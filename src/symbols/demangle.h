/* C++ names as people write them. */
#pragma once

/* NULL for a name that is not mangled. The caller frees the result. */
char *demangle(const char *name);
