/*
 * Acting for whoever made the request. The kernel has already checked their access against the
 * source's modes and ACLs; what is left is ownership, limits on space, and set-id bits.
 */
#pragma once

#include "fs/ops/operation.h"

/*
 * Until the request ends, what it creates belongs to the caller, and the source limits its space as
 * it would the caller's. -EPERM if the daemon is root and cannot take the caller's ids.
 */
int caller_become(struct operation *op);

/*
 * The same for a change to an inode that exists. A remote source is left out, since it would check
 * access again, and without the caller's supplementary groups.
 */
void caller_become_if_local(struct operation *op);

/* The identity that caller_become_if_local() takes, for work that is done later. */
struct identity caller_identity_if_local(const struct operation *op);

bool caller_is(struct operation *op, uid_t owner_or_root);

/* Whether the caller is root or a member of the group. */
bool caller_may_keep_set_gid(struct operation *op, gid_t group);

/* Whether a file made for the caller would belong to someone else. */
bool caller_is_stood_in_for(struct operation *op);
