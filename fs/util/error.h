/* A failure explained for people, carried up beside its negative errno. */
#pragma once

#include <limits.h>

struct error {
    char text[PATH_MAX + 256];
};

/* Sets the text and returns `err`, so that a failure is one statement. */
int fail(struct error *error, int err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, followed by a colon and the description of `err`. */
int fail_errno(struct error *error, int err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
