/*
 * Acting for whoever made the request. The kernel has already checked their access against the
 * source's modes and ACLs; what is left is ownership and set-id bits.
 */
#pragma once

#include "fs/ops/handler.h"

/* Call once, before any thread starts. */
void caller_setup(struct mount *mount);

/* Between these, what this thread creates belongs to the caller, if the daemon runs as root. */
int caller_become(struct request *req);
void caller_leave(struct request *req);

bool caller_is(struct request *req, uid_t owner_or_root);
bool caller_is_in_group(struct request *req, gid_t group);

/* Whether a file made for the caller would belong to someone else. */
bool caller_is_stood_in_for(struct request *req);
