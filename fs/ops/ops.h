/* The handlers of FUSE requests. Each replies exactly once. */
#pragma once

#include "fs/ops/handler.h"

/* Each file enters its handlers. Without any for them, the kernel keeps locks and checks access. */
void attrs_register(struct fuse_lowlevel_ops *ops);
void create_register(struct fuse_lowlevel_ops *ops);
void data_register(struct fuse_lowlevel_ops *ops);
void dirs_register(struct fuse_lowlevel_ops *ops);
void names_register(struct fuse_lowlevel_ops *ops);
void xattr_register(struct fuse_lowlevel_ops *ops);

/*
 * The first takes over one node_open(), also if it fails with -ENOMEM. The second ends what the
 * first began.
 */
int open_handle(struct request *req, struct node *node, struct file *file,
                struct fuse_file_info *info);
void close_handle(struct request *req, struct node *node, const struct fuse_file_info *info);

/* The kernel drops the releases that are pending when a mount ends. The nodes close those files. */
void free_unreleased_handles(struct mount *mount);
