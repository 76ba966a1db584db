/*
 * Drops set-user-id and set-group-id bits where the source would drop them for the caller. It sees
 * only the daemon, and spares what root does. Failures are negative errnos.
 */
#pragma once

#include "fs/ops/operation.h"

/* The bits that a file loses when the caller changes its content or its owner. */
mode_t set_id_droppable(struct operation *op, const struct stat *attr);

/* Takes `bits` from the mode of the inode at `fd`, which is now `mode`. */
int set_id_clear(struct request *req, int fd, mode_t mode, mode_t bits);

/* An ACL sets the mode, and as with chmod(), only a member of the group may keep set-group-id. */
int set_id_after_acl(struct operation *op, int fd);

/* Before a write or a truncation by a caller who may not keep the bits. */
int set_id_drop(struct operation *op, uint64_t ino);
