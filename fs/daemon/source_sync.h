/* Making all that a mount has stored durable, on each filesystem that its source spans. */
#pragma once

#include "fs/store/store.h"

struct source_sync {
    int root_fd; /* of the source, or -1 if there is nothing to sync */
    int result;  /* the first failure, which a filesystem would not report again */
    struct error error;
};

#define NO_SOURCE_SYNC ((struct source_sync){.root_fd = -1})

/* It has a descriptor of its own, so the next mount can claim the source during a long sync. */
int source_sync_open(struct request *req, struct source_sync *source, const struct store *store,
                     struct error *error);

/* Returns 0, or the negative errno of the first call that failed. */
int source_sync_run(struct request *req, struct source_sync *source, struct error *error);

void source_sync_close(struct request *req, struct source_sync *source);
