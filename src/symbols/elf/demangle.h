/* The names that compilers make of C++ and Rust functions. */
#pragma once

/* Returns NULL unless it is a mangled name. The caller frees the result. */
char *demangle(const char *name);

/*
 * The function as its source calls it: without parameters, generic arguments, hashes, or the suffix
 * of a compiler's copy. So "shop::Cart::total", "store::Table::compact" or "main.Server.Handle".
 * It takes symbols, and names as people type them. The caller frees the result, which may be NULL.
 */
char *source_name(const char *symbol);
