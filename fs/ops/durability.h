/*
 * The ways of asking for durability that the kernel leaves to a FUSE daemon. It sends a request to
 * sync for fsync(), fdatasync() and msync(), and after most writes with O_SYNC or O_DSYNC. For the
 * rest, each function here syncs if that was asked for, and returns 0 or a negative errno.
 *
 * A program that overwrites a file asks for nothing, but counts on what filesystems do unasked.
 */
#pragma once

#include "fs/ops/operation.h"

/* After a write, whose message has the flags of that call, with those of RWF_DSYNC and RWF_SYNC. */
int durability_after_write(struct operation *op, struct file *file);

/* After fallocate() or copy_file_range() on a file that was opened with `open_flags`. */
int durability_after_change(struct operation *op, struct file *file, int open_flags);

/* What one open() of a file has to remember, in case it is used to overwrite the file. */
struct overwrite {
    uint64_t opened_at;  /* by file_moment() */
    atomic_uint flushes; /* that had to secure the file */
};

/* Whether close() has to wait for durability_at_flush() on the file that is being opened. */
bool durability_needs_flush(const struct operation *op);

/* For a writer's every close(), and for the release that follows the last one. */
int durability_at_flush(struct operation *op, struct file *file, struct overwrite *overwrite);
void durability_at_release(struct operation *op, struct file *file,
                           const struct overwrite *overwrite);

/* Before a rename puts `node`, which may be NULL, in the place of another file. */
void durability_before_replacing(struct operation *op, struct node *node);

/* After a name came or went, for the mount options sync and dirsync. */
int durability_after_naming(struct operation *op, const struct held *directory);

/* The same for a new inode. `file` is NULL unless it is a regular file, which may have a header. */
int durability_after_creating(struct operation *op, const struct held *directory,
                              struct file *file);

/* After a change of size, attributes or extended attributes, for the mount option sync. */
int durability_after_setting(struct operation *op, const struct held *target);
