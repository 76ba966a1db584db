/*
 * A canary is a small file of known content. It is written through a scheme and then looked for
 * below it, which shows whether the scheme did encrypt.
 */
#pragma once

#include "workloads/scheme/scheme.h"

#define CANARY_BYTES             12288
#define MOST_STORED_CANARY_BYTES 20480

struct canary {
    uint8_t token[16]; /* random; the file is this, over and over */
    int fd;            /* in the site's top */
};

/* Fails unless a scheme that encrypts hides a canary, and any other is seen not to. */
int canary_check(const struct site *site, struct error *error);

/* Returns 1 if the token is in the stretch of a file that begins at `offset`, and else 0. */
int canary_is_in(const struct canary *canary, const char *path, off_t offset);
