/* What the mount and the kernel agree on as it starts, and what is declined later. */
#pragma once

#include "fs/mount/mount.h"

struct fuse_in_header;

/* How many requests the kernel may have under way that no caller waits for. */
#define MAX_BACKGROUND_REQUESTS 64

/* Whether libfuse has passthrough, and mmap and parallel writes without the cache. */
#define HAS_NEWER_LIBFUSE (FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17))

/* Call on a mounted session, before its first request. Returns 0 or a negative errno. */
int handshake_prepare(struct fuse_session *session);

/* libfuse's init operation. `userdata` is the mount. */
void handshake_negotiate(void *userdata, struct fuse_conn_info *connection);

/* Rewrites a request that some libfuse does not know as one that all do, before anyone reads it. */
void handshake_translate(struct fuse_in_header *request);

/* Sees each request before libfuse. Answers one that some libfuse mishandles, and returns true. */
bool handshake_intercept(struct request *req, const struct fuse_in_header *request);
