/*
 * The folder that --out names. What is made there under sudo belongs to the user who called sudo.
 * Failures are negative errnos.
 */
#pragma once

#include "workloads/results/results.h"

/* Makes a folder unless it exists, and opens it. `dir_fd` may be AT_FDCWD. */
int saving_open_folder(int dir_fd, const char *path);

/* Opens a new file for writing, in the place of any that has the name. */
int saving_create(int dir_fd, const char *name);

/* Atomically replaces a file with what `write` produces. */
int saving_replace(int dir_fd, const char *name, int (*write)(const void *content, FILE *out),
                   const void *content);
int results_save(const struct analysis *analysis, int dir_fd, const char *name,
                 results_writer *write);

/* Moves the results and their report into a new folder, earlier-N. Returns N. */
int saving_set_aside(int dir_fd);
