/* One thing to do about a stall. It holds names from the recording, unescaped. */
#pragma once

#include "explain.h"
#include "sentences.h"

/* It begins with a small letter, and ends with a full stop. */
struct sentences stall_advice(const struct explanation *explanation);
