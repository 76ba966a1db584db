/* The request that this thread is serving, as the kernel wrote it, and its way through the
 * profiler. */
#pragma once

#include "fs/mount/mount.h"

struct fuse_in_header;

/* Its receipt began at `started` and has just ended. */
void request_begin(struct mount *mount, struct prof_shard *shard,
                   const struct fuse_in_header *header, uint64_t started, bool woke_us);

/* Call just before replying, while the kernel still holds the request's node. As prof_replying().
 */
uint64_t request_replying(void);

void request_end(void);

/* Whether the write being served is to drop set-id bits: a flag that libfuse does not pass on. */
bool request_drops_set_id(void);
