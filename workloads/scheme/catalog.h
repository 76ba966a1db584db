/* The schemes that a user can ask for, each as NAME or NAME:SETTINGS. */
#pragma once

#include "workloads/scheme/scheme.h"

/* Ends with NULL. */
extern const struct scheme *const named_schemes[];

/* Goes by the name at the start of `text`, up to a colon or a comma. NULL if there is none. */
const struct scheme *scheme_named(const char *text);

/* Empty if it has none. */
const char *settings_in(const char *text);

/* Whether it is NAME:tune, which stands for the scheme and its usual settings. */
bool asks_for_tuning(const char *text);

/* The length of the first scheme in a list. A comma can also be a part of a scheme's settings. */
size_t scheme_length(const char *list);

/* Checks the spelling, and nothing about this machine. */
int scheme_check(const char *text, struct error *error);

/* Clears away what runs of this user's that were killed have left in `place`, and in the kernel. */
void schemes_sweep(const char *place);
