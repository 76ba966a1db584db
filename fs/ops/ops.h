/* The handlers of FUSE requests. */
#pragma once

#include "fs/ops/operation.h"

/* dispatch.c: serves op->in, and leaves the answer in op->out. */
void dispatch(struct operation *op);

/* Whether the caller has been interrupted, or the mount is stopping. */
bool operation_is_abandoned(const struct operation *op);

/* A handler fills op->out and returns 0, or returns a negative errno. */
typedef int handler(struct operation *op);

/* attrs.c */
handler op_lookup, op_forget, op_batch_forget, op_getattr, op_setattr, op_readlink, op_statfs;

/* create.c. The first is for mknod, mkdir and symlink. */
handler op_make, op_create;

/* data.c */
handler op_open, op_release, op_read, op_write, op_flush, op_fsync, op_fallocate, op_lseek,
    op_copy_file_range;

/* dirs.c */
handler op_opendir, op_readdir, op_releasedir, op_fsyncdir;

/* keys.c */
handler op_ioctl;

/* names.c */
handler op_link, op_remove, op_rename;

/* xattr.c. The last is for setting and for removing. */
handler op_getxattr, op_listxattr, op_change_xattr;

/*
 * Appends a new handle to the reply. It takes over one node_open(), also if it fails with -ENOMEM.
 * `attr` is the open file's, or NULL if that is not at hand.
 */
int open_handle(struct operation *op, struct node *node, struct file *file,
                const struct stat *attr);

/* The kernel drops the releases that are pending when a mount ends. The nodes close those files. */
void free_unreleased_handles(struct mount *mount);
void free_unreleased_listings(struct request *req, struct mount *mount);
