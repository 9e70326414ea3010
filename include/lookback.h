/*
 * Records a program's events and spans on one timeline with the kernel's.
 *
 *	void serve(int id, const char *path)
 *	{
 *		LOOKBACK_SPAN("request", id, path);
 *		LOOKBACK_EVENT("cache.miss", id);
 *		LOOKBACK_COUNTER("queue.depth", depth());
 *	}
 *
 * There is nothing to set up. Every macro and function here may be used at any time, from any
 * thread and from signal handlers. None blocks, allocates, prints or changes errno.
 *
 * Names are string literals. An event has up to eight fields: integers, booleans, floats, pointers
 * and strings, each named after its argument's text, or by LOOKBACK_FIELD("name", expression).
 * Arguments are evaluated once, and not at all under LOOKBACK=off or -DLOOKBACK_DISABLE.
 *
 * Names that end in an underscore are not for direct use.
 */
#ifndef LOOKBACK_H
#define LOOKBACK_H

#include <stdint.h>

/* LOOKBACK_EVENT(name, fields...): something happened. */
#define LOOKBACK_EVENT(...) LOOKBACK_STATEMENT_(LOOKBACK_KIND_EVENT, #__VA_ARGS__, __VA_ARGS__)

/* LOOKBACK_SPAN(name, fields...): a declaration; the span ends with the enclosing scope. */
#define LOOKBACK_SPAN(...) LOOKBACK_SCOPE_(__COUNTER__, #__VA_ARGS__, __VA_ARGS__)

/* LOOKBACK_BEGIN(name, fields...) and LOOKBACK_END(name): a span within one thread. */
#define LOOKBACK_BEGIN(...) LOOKBACK_STATEMENT_(LOOKBACK_KIND_BEGIN, #__VA_ARGS__, __VA_ARGS__)
#define LOOKBACK_END(name) LOOKBACK_STATEMENT_(LOOKBACK_KIND_END, "", name)

/* A span that may end in another thread. `id`, an integer or a pointer, tells it from others. */
#define LOOKBACK_ASYNC_BEGIN(name, id) \
	LOOKBACK_STATEMENT_(LOOKBACK_KIND_ASYNC_BEGIN, ",id", name, LOOKBACK_ID_(id))
#define LOOKBACK_ASYNC_END(name, id) \
	LOOKBACK_STATEMENT_(LOOKBACK_KIND_ASYNC_END, ",id", name, LOOKBACK_ID_(id))

/* The present value of something: an integer or a float. */
#define LOOKBACK_COUNTER(name, value) \
	LOOKBACK_STATEMENT_(LOOKBACK_KIND_COUNTER, ",value", name, value)

#define LOOKBACK_FIELD(name, expression) ((void)sizeof("" name), (expression))

#ifdef __cplusplus
extern "C" {
#endif

enum lookback_kind {
	LOOKBACK_KIND_EVENT,
	LOOKBACK_KIND_BEGIN,
	LOOKBACK_KIND_END,
	LOOKBACK_KIND_ASYNC_BEGIN,
	LOOKBACK_KIND_ASYNC_END,
	LOOKBACK_KIND_COUNTER
};

/* The members are named after the types that lookback_define() takes. */
union lookback_value {
	uint64_t as_uint; /* also for "bool" */
	int64_t as_int;
	double as_float;
	const void *as_pointer;
	const char *as_string;
};

#ifndef LOOKBACK_DISABLE

#pragma GCC visibility push(default)

/* Asks the recorder for a snapshot, and returns at once. */
void lookback_trigger(const char *reason);

/*
 * For other languages, and for names made at run time. `fields` is like "id:int,path:string", with
 * the types int, uint, bool, float, pointer and string. Returns a handle above 0, the same for the
 * same arguments; 0 if recording is off; or -1 if they are invalid or too many are defined.
 */
int32_t lookback_define(const char *name, enum lookback_kind kind, const char *fields);
/* Takes one value for each field. Does nothing for a handle of 0 or less. */
void lookback_emit(int32_t handle, const union lookback_value *values);
/* 0 under LOOKBACK=off. */
int lookback_is_on(void);

struct lookback_site_ {
	const char *name;
	const char *arguments; /* their text, beginning with the name's */
	uint32_t handle;
};

/* 0 until the environment has been read, then 1 for on and 2 for off. */
extern unsigned char lookback_mode_;
/* `shape` has three bits for each field's type, the first lowest, and the kind from bit 24. */
void lookback_record_(struct lookback_site_ *site, uint32_t shape, const uint64_t *values);

#pragma GCC visibility pop

#else

#define lookback_trigger(reason) ((void)sizeof(reason))
#define lookback_define(name, kind, fields) \
	((void)sizeof(name), (void)sizeof(fields), (int32_t)(kind)&0)
#define lookback_emit(handle, values) ((void)sizeof(handle), (void)sizeof(&*(values)))
#define lookback_is_on() 0

#endif

#ifdef __cplusplus
}
#endif

/* The rest is how the macros work. */

enum {
	LOOKBACK_INT_ = 1,
	LOOKBACK_UINT_,
	LOOKBACK_BOOL_,
	LOOKBACK_DOUBLE_,
	LOOKBACK_POINTER_,
	LOOKBACK_STRING_,
	LOOKBACK_FLOAT_
};

#define LOOKBACK_INLINE_ static inline __attribute__((always_inline, unused))

#ifdef LOOKBACK_DISABLE

#ifdef __cplusplus
template <typename... Values> inline void lookback_unused_(const Values &...)
{
}
#else
static inline __attribute__((unused)) void lookback_unused_(const char *name, ...)
{
	(void)name;
}
#endif

/* The arguments are still checked, and count as used. */
#define LOOKBACK_STATEMENT_(kind, text, ...) (0 ? lookback_unused_("" __VA_ARGS__) : (void)0)
#define LOOKBACK_SCOPE_(number, text, ...) LOOKBACK_STATEMENT_(0, text, __VA_ARGS__)
#define LOOKBACK_ID_(id) (id)

#else

#define LOOKBACK_FIRST_(first, ...) first
#define LOOKBACK_SITE_(text, ...)                           \
	{                                                   \
		"" LOOKBACK_FIRST_(__VA_ARGS__, ~), text, 0 \
	}

LOOKBACK_INLINE_ int lookback_wanted_(void)
{
	unsigned char mode = __atomic_load_n(&lookback_mode_, __ATOMIC_RELAXED);
	return mode != 2 && (__builtin_expect(mode, 1) || lookback_is_on());
}

#define LOOKBACK_STATEMENT_(kind, text, ...)                                                     \
	do {                                                                                     \
		static struct lookback_site_ lookback_here_ = LOOKBACK_SITE_(text, __VA_ARGS__); \
		if (lookback_wanted_())                                                          \
			LOOKBACK_RECORD_(&lookback_here_, kind, __VA_ARGS__);                    \
	} while (0)

/* A scope holds its second site, which records the end. */
struct lookback_scope_ {
	struct lookback_site_ *sites;
	int begun;
};

static inline __attribute__((unused)) void lookback_leave_(const struct lookback_scope_ *scope)
{
	const uint64_t none = 0;
	if (scope->begun)
		lookback_record_(scope->sites + 1, LOOKBACK_KIND_END << 24, &none);
}

#define LOOKBACK_SCOPE_(number, text, ...) LOOKBACK_NUMBERED_SCOPE_(number, text, __VA_ARGS__)
#define LOOKBACK_NUMBERED_SCOPE_(n, text, ...)                                                   \
	static struct lookback_site_ lookback_sites_##n[2] = {LOOKBACK_SITE_(text, __VA_ARGS__), \
							      LOOKBACK_SITE_("", __VA_ARGS__)};  \
	__attribute__((cleanup(lookback_leave_), unused))                                        \
	const struct lookback_scope_ lookback_scope_##n = {                                      \
		lookback_sites_##n,                                                              \
		lookback_wanted_() &&                                                            \
			(LOOKBACK_RECORD_(lookback_sites_##n, LOOKBACK_KIND_BEGIN, __VA_ARGS__), \
			 1)}

LOOKBACK_INLINE_ uint64_t lookback_double_bits_(double value)
{
	uint64_t bits;
	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

#ifdef __cplusplus

#include <type_traits>

template <typename T, typename = void> struct lookback_has_c_str_ : std::false_type {
};
template <typename T>
struct lookback_has_c_str_<T, std::void_t<decltype(std::declval<const T &>().c_str())>>
    : std::true_type {
};

template <typename Value> constexpr uint32_t lookback_type_()
{
	using T = std::decay_t<Value>;
	if constexpr (std::is_enum_v<T>)
		return lookback_type_<std::underlying_type_t<T>>();
	else if constexpr (std::is_same_v<T, bool>)
		return LOOKBACK_BOOL_;
	else if constexpr (std::is_integral_v<T>)
		return std::is_signed_v<T> ? LOOKBACK_INT_ : LOOKBACK_UINT_;
	else if constexpr (std::is_floating_point_v<T>)
		return std::is_same_v<T, float> ? LOOKBACK_FLOAT_ : LOOKBACK_DOUBLE_;
	else if constexpr (std::is_same_v<T, char *> || std::is_same_v<T, const char *> ||
			   lookback_has_c_str_<T>::value)
		return LOOKBACK_STRING_;
	else
		return LOOKBACK_POINTER_;
}

template <typename Value> inline uint64_t lookback_bits_(const Value &value)
{
	using T = std::decay_t<const Value>;
	if constexpr (std::is_floating_point_v<T>) {
		return lookback_double_bits_(static_cast<double>(value));
	} else if constexpr (std::is_enum_v<T> || std::is_integral_v<T>) {
		static_assert(sizeof(T) <= sizeof(uint64_t), "a field has at most 64 bits");
		return static_cast<uint64_t>(value);
	} else if constexpr (lookback_has_c_str_<T>::value) {
		const char *text = value.c_str();
		return reinterpret_cast<uintptr_t>(text);
	} else {
		static_assert(std::is_pointer_v<T> || std::is_null_pointer_v<T>,
			      "a field is an integer, a boolean, a float, a pointer or a string");
		return reinterpret_cast<uintptr_t>(static_cast<T>(value));
	}
}

template <typename... Values>
inline void lookback_record_values_(lookback_site_ *site, uint32_t kind, const char *,
				    const Values &...values)
{
	static_assert(sizeof...(values) <= 8, "an event has at most eight fields");
	const uint32_t types[] = {lookback_type_<Values>()..., 0};
	const uint64_t bits[] = {lookback_bits_(values)..., 0};
	uint32_t shape = kind << 24;
	for (unsigned i = 0; types[i]; i++)
		shape |= types[i] << 3 * i;
	lookback_record_(site, shape, bits);
}

#define LOOKBACK_RECORD_(site, kind, ...) lookback_record_values_(site, kind, __VA_ARGS__)
#define LOOKBACK_ID_(id) lookback_bits_(id)

#else

LOOKBACK_INLINE_ uint64_t lookback_int_bits_(long long value)
{
	return (uint64_t)value;
}

LOOKBACK_INLINE_ uint64_t lookback_uint_bits_(unsigned long long value)
{
	return value;
}

LOOKBACK_INLINE_ uint64_t lookback_long_double_bits_(long double value)
{
	return lookback_double_bits_((double)value);
}

LOOKBACK_INLINE_ uint64_t lookback_pointer_bits_(const volatile void *value)
{
	return (uintptr_t)value;
}

/* clang-format off */
/* The conditional leaves floats and pointers as they are, and widens every integer and bit-field. */
#define LOOKBACK_WIDENED_(x, of_int, of_uint, of_float, of_double, of_long_double, of_pointer) \
	_Generic((__typeof__(1 ? (x) : 0LL))0, long long: of_int, unsigned long long: of_uint, \
		 float: of_float, double: of_double, long double: of_long_double, default: of_pointer)
#define LOOKBACK_TYPE_(x, i) \
	(uint32_t)_Generic((__typeof__((void)0, (x)))0, _Bool: LOOKBACK_BOOL_, \
		char *: LOOKBACK_STRING_, const char *: LOOKBACK_STRING_, \
		default: LOOKBACK_WIDENED_(x, LOOKBACK_INT_, LOOKBACK_UINT_, LOOKBACK_FLOAT_, \
					   LOOKBACK_DOUBLE_, LOOKBACK_DOUBLE_, LOOKBACK_POINTER_)) << 3 * (i) |
#define LOOKBACK_ID_(x) \
	LOOKBACK_WIDENED_(x, lookback_int_bits_, lookback_uint_bits_, lookback_double_bits_, \
			  lookback_double_bits_, lookback_long_double_bits_, lookback_pointer_bits_)(x)
#define LOOKBACK_BITS_(x, i) LOOKBACK_ID_(x),

#define LOOKBACK_0_(f, name)
#define LOOKBACK_1_(f, name, a) f(a, 0)
#define LOOKBACK_2_(f, name, a, b) f(a, 0) f(b, 1)
#define LOOKBACK_3_(f, name, a, b, c) f(a, 0) f(b, 1) f(c, 2)
#define LOOKBACK_4_(f, name, a, b, c, d) f(a, 0) f(b, 1) f(c, 2) f(d, 3)
#define LOOKBACK_5_(f, name, a, b, c, d, e) LOOKBACK_4_(f, name, a, b, c, d) f(e, 4)
#define LOOKBACK_6_(f, name, a, b, c, d, e, g) LOOKBACK_5_(f, name, a, b, c, d, e) f(g, 5)
#define LOOKBACK_7_(f, name, a, b, c, d, e, g, h) LOOKBACK_6_(f, name, a, b, c, d, e, g) f(h, 6)
#define LOOKBACK_8_(f, name, a, b, c, d, e, g, h, i) LOOKBACK_7_(f, name, a, b, c, d, e, g, h) f(i, 7)
#define LOOKBACK_9_(...) lookback_events_have_at_most_eight_fields +
#define LOOKBACK_PICK_(name, a, b, c, d, e, f, g, h, i, j, k, l, pick, ...) pick
#define LOOKBACK_EACH_(f, ...) \
	LOOKBACK_PICK_(__VA_ARGS__, LOOKBACK_9_, LOOKBACK_9_, LOOKBACK_9_, LOOKBACK_9_, LOOKBACK_8_, \
		       LOOKBACK_7_, LOOKBACK_6_, LOOKBACK_5_, LOOKBACK_4_, LOOKBACK_3_, LOOKBACK_2_, \
		       LOOKBACK_1_, LOOKBACK_0_, ~)(f, __VA_ARGS__)

#define LOOKBACK_RECORD_(site, kind, ...) \
	lookback_record_(site, LOOKBACK_EACH_(LOOKBACK_TYPE_, __VA_ARGS__) (uint32_t)(kind) << 24, \
			 (const uint64_t[]){LOOKBACK_EACH_(LOOKBACK_BITS_, __VA_ARGS__) 0})
/* clang-format on */

#endif /* __cplusplus */
#endif /* LOOKBACK_DISABLE */
#endif /* LOOKBACK_H */
