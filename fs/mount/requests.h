/*
 * The request that this thread is serving, as the kernel wrote it, and its way through the
 * profiler.
 */
#pragma once

#include "fs/mount/intake.h"
#include "fs/mount/mount.h"

struct fuse_in_header;

/* Call as soon as `intake` has given it. */
void request_begin(struct mount *mount, struct intake *intake, struct prof_shard *shard,
                   const struct fuse_in_header *header, const struct receipt *receipt);

/*
 * Call just before replying, while the kernel still holds the request's node. As prof_replying().
 */
uint64_t request_replying(void);

void request_end(void);

/* Whether the write or setattr being served is to drop set-id bits. libfuse does not say. */
bool request_drops_set_id(void);

/* What the kernel offers in the handshake, if that is being served; else 0. */
uint32_t request_offered_flags(void);
