/* Whether settings would work on this machine, and which line of their file is at fault if not. */
#pragma once

#include "recorder_settings.h"

/* Starts and creates nothing. Without the privilege to check something, it prints a note. */
int settings_check(const struct recorder_settings *settings, struct error *err);
/* Puts the file's name and a line's number before the message, if that line is its cause. */
void settings_locate_fault(const struct recorder_settings *settings, struct error *err);
/* Warns of settings that are allowed, but are likely to be mistakes. */
void settings_warn(const struct recorder_config *config);
