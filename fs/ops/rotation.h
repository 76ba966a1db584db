/* Moving a mounted source off the keys that a rotation has replaced. */
#pragma once

#include "fs/ops/operation.h"

/*
 * Whether the inode behind `fd` has anything under an old key: 1 or 0. A directory answers for the
 * names in it and for its symlinks too, since no request can be made of those.
 */
int rotation_is_due(struct request *req, int fd, const struct stat *attr);

/*
 * Moves those names and symlinks. The kernel must keep others from changing the directory. -ETXTBSY
 * while it is being listed, since that could then miss an entry. It stops after a short time, and
 * gives -EINPROGRESS if the next call has more to do.
 */
int rotation_move_entries(struct operation *op, const struct held *directory);

/* Looks at the whole source. -EBUSY unless it is sure that nothing needs an old key. */
int rotation_check_done(struct request *req, struct mount *mount, struct error *error);

/*
 * Brackets giving an inode a new name, which may lie where that check has already been. `other` is
 * NULL unless two were exchanged.
 */
void rotation_begin_move(struct operation *op);
void rotation_end_move(struct operation *op, const struct held *moved, const struct held *other);
