/* Puts findings into plain sentences. They hold names from the recording, unescaped. */
#pragma once

#include "explain.h"
#include "last_moments.h"
#include "sentences.h"

struct sentences stall_verdict(const struct explanation *explanation);
struct sentences crash_verdict(const struct crash *crash);
struct sentences moment_verdict(const struct last_moment *moment);
/* What the last thread of a chain did: "kept off CPU 1 by hog (77)". */
struct sentences cause_text(const struct cause *cause);
/* What a thread of the chain did: "waiting for db (7), on a pipe", or for the last, the cause. */
struct sentences link_text(const struct cause_tree *tree, size_t index);
/* Rounded, but never to 100 for less than the whole. */
unsigned percent_of(uint64_t part, uint64_t whole);
