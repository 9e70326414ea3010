/* The part of kind_rows.h that BPF programs use too. For a constant kind, it all folds away. */
#pragma once

#include "latency_layout.h"

enum kind_trait {
	/* It has a histogram and tables of offenders, and rules can name it. */
	KIND_HAS_PROFILE = 1 << 0,
	KIND_IS_DEFAULT = 1 << 1, /* it is measured unless --no-profile names it */
	KIND_BY_PROCESS = 1 << 2, /* it has a table by process too */
	/* It is no task's doing, or no task's alone, so the scope does not limit it. */
	KIND_OF_MACHINE = 1 << 3,
	KIND_CAN_BE_OPEN = 1 << 4, /* it can trigger before it has ended */
	/* Two runs of its programs can overlap on one CPU, so they must count atomically. */
	KIND_HAS_RACING_WRITERS = 1 << 5,
	/* What the NAME of a rule is compared with: */
	KIND_NAMES_ITSELF = 1 << 6,   /* the occurrence's own name, such as its device's */
	KIND_NAMES_TASK = 1 << 7,     /* its thread's name, and its process's */
	KIND_NAMES_FUNCTION = 1 << 8, /* the kernel function that its key points into */
	/* Its names are not cut to OCCURRENCE_NAME_BYTES, since they are kept elsewhere. */
	KIND_HAS_LONG_NAMES = 1 << 9,
	/*
	 * Each occurrence belongs to a service, which has a histogram and a usual time of its own,
	 * so a rule can say `auto`. Its records are those of request_layout.h.
	 */
	KIND_HAS_SERVICES = 1 << 10,
};

enum latency_kind {
#define KIND(constant, number, ...) constant = (number),
#include "kind_rows.h"
	LATENCY_KIND_END
};

_Static_assert(LATENCY_KIND_END < 32, "a set of kinds is one word");
#define KIND_BIT(kind) (1U << (kind))

static inline __attribute__((always_inline)) int kind_is(unsigned kind, enum kind_trait trait)
{
	unsigned kinds = 0;
#define KIND(constant, number, name, traits, ...) kinds |= (traits)&trait ? KIND_BIT(number) : 0;
#include "kind_rows.h"
	return kind < LATENCY_KIND_END && (kinds >> kind & 1);
}

enum {
	PROFILED_KINDS =
#define KIND(constant, number, name, traits, ...) ((traits)&KIND_HAS_PROFILE) << (number) |
#include "kind_rows.h"
		0,
	PROFILE_PLACES = __builtin_popcount(PROFILED_KINDS),
};

/* Where a kind's histogram and tables lie among the others. A new row changes no earlier place. */
static inline __attribute__((always_inline)) unsigned profile_place(unsigned kind)
{
	return (unsigned)__builtin_popcount(PROFILED_KINDS & (KIND_BIT(kind) - 1));
}
