/* Hands out what BPF programs need to read a Python process. */
#pragma once

#include "live_process.h"
#include "python_layout.h"

/* NULL unless it runs a Python that is understood. */
const struct python_layout *python_layout_of(const struct live_process *process);
