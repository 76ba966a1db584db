/*
 * Carries out a trace's operations in a directory. Nothing outside it is touched: every path is
 * taken as relative to it, and no symlink is followed. Thread-safe.
 */
#pragma once

#include "workloads/trace/order.h"

#include <pthread.h>

#define OPEN_FILES 256

struct player {
    int dir_fd;
    pthread_mutex_t lock;                /* guards the files, and their counts */
    struct open_file *files[OPEN_FILES]; /* by the hash of the path */
};

void player_init(struct player *player, int dir_fd);
void player_destroy(struct player *player);

/* Reads go to `sink`, which has NOISE_BYTES. Returns the bytes moved, or a negative errno. */
int64_t player_play(struct player *player, const struct operation *operation, void *sink);
