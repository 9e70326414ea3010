#include "demangle.h"

#include "cleanup.h"

#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* A name can refer to its own parts, so a short one can stand for gigabytes. */
#define DEMANGLED_MAX_BYTES 65536

struct spelling {
	jmp_buf too_long;
	size_t size;
	char text[DEMANGLED_MAX_BYTES];
};

static void take_piece(const char *piece, size_t size, void *context)
{
	struct spelling *spelling = context;
	if (size > sizeof(spelling->text) - spelling->size)
		longjmp(spelling->too_long, 1);
	memcpy(spelling->text + spelling->size, piece, size);
	spelling->size += size;
}

/* This uses the demanglers with callbacks, because longjmp() can leave those without a leak. */
static char *demangle_with(const char *name, int options)
{
	struct spelling spelling;
	spelling.size = 0;
	if (strncmp(name, "_Z", 2) != 0 && strncmp(name, "_R", 2) != 0)
		return NULL;
	if (setjmp(spelling.too_long))
		return NULL;
	/* Rust first, since its older names are valid in C++ too. */
	if (!rust_demangle_callback(name, options, take_piece, &spelling)) {
		spelling.size = 0;
		if (!cplus_demangle_v3_callback(name, options, take_piece, &spelling))
			return NULL;
	}
	return strndup(spelling.text, spelling.size);
}

char *demangle(const char *name)
{
	return demangle_with(name, DMGL_PARAMS);
}

static void cut_copy_suffix(char *name)
{
	static const char *const suffixes[] = {".isra.",   ".constprop.", ".lto_priv.",	  ".llvm.",
					       ".__uniq.", ".localalias", ".specialized."};
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *at = strstr(name, suffixes[i]);
		if (at)
			*at = '\0';
	}
	/* GCC numbers nested functions. Go numbers closures within closures, after another dot. */
	char *dot = strchr(name, '.');
	if (dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
		*dot = '\0';
}

/* Returns what follows the bracket that closes the one at `open`. */
static const char *skip_brackets(const char *open)
{
	const char *at = open;
	for (int depth = 0; *at && (at == open || depth); at++)
		depth += (*at == '<' || *at == '[') - ((*at == '>' && at[-1] != '-') || *at == ']');
	return at;
}

/* Returns what follows the end of "<Type as Trait<T>>". */
static const char *skip_trait(const char *at)
{
	while (*at && *at != '>')
		at = *at == '<' ? skip_brackets(at) : at + 1;
	return at + (*at != '\0');
}

static bool ends_with(const char *start, const char *end, const char *suffix)
{
	size_t length = strlen(suffix);
	return (size_t)(end - start) >= length && memcmp(end - length, suffix, length) == 0;
}

/* In place. Rust's "<Type as Trait>::f" becomes "Type::f", and Go's "(*Type).f" "Type.f". */
static void cut_decoration(char *name)
{
	char *to = name;
	bool in_type = *name == '<';
	for (const char *from = name + in_type; *from;) {
		if (ends_with(name, to, "operator") && strchr("<>[(-", *from)) {
			size_t length = *from == '(' ? strspn(from, "()") : strspn(from, "<>=[]-*");
			to = (char *)memmove(to, from, length) + length;
			from += length;
		} else if (in_type && (*from == '>' || strncmp(from, " as ", 4) == 0)) {
			from = skip_trait(from);
			in_type = false;
		} else if (*from == '<' || *from == '[') {
			to -= ends_with(name, to, "::") ? 2 : 0;
			from = skip_brackets(from);
		} else if (strncmp(from, "(*", 2) == 0 && ends_with(name, to, ".")) {
			from += 2;
		} else if (strncmp(from, ").", 2) == 0) {
			from++;
		} else {
			*to++ = *from++;
		}
	}
	*to = '\0';
}

char *source_name(const char *symbol)
{
	AUTO_FREE char *plain = strndup(symbol, strcspn(symbol, "@"));
	if (!plain)
		return NULL;
	cut_copy_suffix(plain);
	char *name = demangle_with(plain, DMGL_NO_OPTS) ?: TAKE(plain);
	cut_decoration(name);
	return name;
}
