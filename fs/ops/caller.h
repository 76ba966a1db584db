/*
 * Acting for whoever made the request. The kernel has already checked their access against the
 * source's modes and ACLs; what is left is ownership and set-id bits.
 */
#pragma once

#include "fs/ops/request.h"

/* Call once, before any thread starts. */
void caller_setup(void);

/* Between these, what this thread creates belongs to the caller, if the daemon runs as root. */
int caller_become(fuse_req_t req);
void caller_leave(void);

bool caller_is(fuse_req_t req, uid_t owner_or_root);
bool caller_is_in_group(fuse_req_t req, gid_t group);

/* Whether a file made for the caller would belong to someone else. */
bool caller_is_stood_in_for(fuse_req_t req);

uid_t mount_owner(void);
