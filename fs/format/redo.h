/*
 * Recovers GCM files of version 1, whose blocks straddle pages, from a daemon that was killed in a
 * write. The measfs that wrote that format first copied the new blocks to a redo record, from which
 * a torn block can be completed. Records are only read and deleted here.
 */
#pragma once

#include "fs/format/layout.h"
#include "fs/keys/source.h"

#include <sys/queue.h>

struct redo_record;
LIST_HEAD(redo_records, redo_record);

struct redo {
    struct source *source;
    atomic_bool has_leftovers; /* spares every lookup the lock */

    pthread_mutex_t lock; /* guards the rest */
    int dir_fd;
    struct redo_records leftovers; /* of a crash, until their file turns up */
};

void redo_init(struct redo *redo, struct source *source);
void redo_destroy(struct request *req, struct redo *redo);

/* Finds what a crash left. Returns 0 or a negative errno. */
int redo_load(struct request *req, struct redo *redo);
bool redo_is_needed(struct redo *redo, const struct id *file);

/* Mends the file's torn blocks, durably, and drops its leftovers. Returns how many, or an errno. */
int redo_replay(struct request *req, struct redo *redo, const struct content *content);

/* For a caller that has seen every file in the source: the remaining leftovers belong to none. */
void redo_drop_leftovers(struct request *req, struct redo *redo);
