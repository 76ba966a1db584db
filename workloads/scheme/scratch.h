/*
 * The scratch folder, which is all that a scheme touches in the user's directory. It holds an empty
 * file of its own name, which its maker keeps locked. So a later run can tell a folder that was
 * abandoned from one that is in use, and from one of the user's with a similar name.
 */
#pragma once

#include "workloads/scheme/scheme.h"

/* In a scratch folder, this is the only place where a scheme mounts anything. */
#define MOUNT_NAME "mnt"

/* A file with this many printable bytes is a throw-away key, and also a passphrase. */
#define SCRATCH_KEY_BYTES 64

/* Makes the site's folder, with the empty folders `names` in it. Remove it even on failure. */
int scratch_make(struct site *site, const char *const *names, struct error *error);

/* Unmounts and deletes it. Does nothing for a site without one. */
void scratch_remove(struct site *site);

/* Removes this user's abandoned folders from `place`, and calls `release` for each one first. */
void scratch_sweep(const char *place, void (*release)(const char *folder));

int scratch_make_key(const struct site *site, const char *name, struct error *error);

/* Runs a program in the folder, which only a second Ctrl-C ends. An error names it or its package.
 */
int scratch_run(const char *folder, const char *package, const char *const *argv,
                struct error *error);

/* The error for a program that is not installed. */
int fail_for_want_of(struct error *error, const char *program, const char *package);
