/* The --by flag: a mount's heaviest files, directories, processes or users. */
#pragma once

#include "cli/command.h"
#include "fs/client/watch.h"

#include <stdio.h>

struct ranked_watch {
    const char *by;  /* NULL without the flag, and then the functions below do nothing */
    int window_fd;   /* the mount counts for us while this is open; -1 before the first look */
    json_t *ranking; /* the latest, as by.json has it, but with users' names */
};

/* Returns an exit status. Whatever it is, ranked_end() may be called. */
int ranked_begin(struct ranked_watch *ranked, const struct arguments *arguments);
void ranked_end(struct ranked_watch *ranked);

/* Takes the ranking since the last call. The first call goes back to the last reset. */
int ranked_advance(struct ranked_watch *ranked, const struct watch *watch, struct error *error);

/* Takes the ranking since the last reset, and leaves the mount nothing to count for us. */
int ranked_take_total(struct ranked_watch *ranked, const struct watch *watch, struct error *error);

/* Writes the watch's window as stats.json does, with the ranking if there is one. */
int ranked_write_json(const struct ranked_watch *ranked, const struct watch *watch, FILE *out);

void ranked_print(const struct ranked_watch *ranked, size_t most_rows, FILE *out);

/* The table's lines, for a screen. A row is empty past the last entry. */
struct ranked_line {
    char text[4 * 512 + 128];
};

struct ranked_line ranked_head(const struct ranked_watch *ranked, bool has_layers);
struct ranked_line ranked_row(const struct ranked_watch *ranked, size_t index, bool has_layers);

/* How far the figures can be off, in a few words. */
struct ranked_line ranked_error(const struct ranked_watch *ranked);
