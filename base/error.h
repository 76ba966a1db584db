/*
 * The one way in which measfs reports a failure. A function returns a negative errno. If a person
 * is to read why, the function also takes a struct error as its last parameter, and fills it.
 */
#pragma once

#include <limits.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

struct error {
    char text[PATH_MAX + 1024];
};

/* Sets the text and returns `err`, so that a failure is one statement. */
int fail(struct error *error, int err, const char *format, ...) PRINTF_LIKE(3);

/* The same, followed by a colon and the description of `err`. */
int fail_errno(struct error *error, int err, const char *format, ...) PRINTF_LIKE(3);

/*
 * Says where a failure that is already explained happened: "no such key" becomes "plan.json: no
 * such key". Returns `err`, and does nothing unless that is negative.
 */
int fail_in(struct error *error, int err, const char *format, ...) PRINTF_LIKE(3);
