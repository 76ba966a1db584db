/*
 * The kernel's cache of file data, above measfs: when it may be kept, and getting dirty pages out
 * of it. It is kept from one open to the next unless the file was modified by someone below us.
 */
#pragma once

#include "fs/ops/operation.h"

bool page_cache_can_hold_writes(struct operation *op, int open_flags);

/*
 * For each handle, as it is opened and released. The first returns the flags that say how the
 * kernel is to cache. `attr` is the file's, or NULL if that is not at hand.
 */
uint32_t page_cache_open(struct operation *op, struct node *node, struct file *file,
                         const struct stat *attr);
void page_cache_release(struct operation *op, struct node *node, struct file *file, int open_flags);

/* Call before and after changing a file's content. The file then reaches to `end` at least. */
void page_cache_note_change(struct node *node, uint64_t end);

/* Accepts the present modification time as the result of our own changes, if there were any. */
void page_cache_settle(struct request *req, struct node *node, struct file *file);

/* Makes the kernel ask for the attributes again: after a change that its reply does not tell of. */
void page_cache_expire_attributes(struct operation *op, uint64_t ino);

/*
 * The same, and for the content from `offset` on. Not in a truncation, which holds up write-back.
 * Returns false if the mount is stopping, so that no thread might serve the kernel's writes.
 */
bool page_cache_expire(struct operation *op, struct node *node, off_t offset);

/*
 * Makes the kernel write back what it holds from `offset` on. Returns 1, or 0 if it cannot hold
 * anything. Another thread has to serve those writes, so a mount that is stopping gives -ENOTCONN.
 */
int page_cache_write_back(struct operation *op, struct node *node, off_t offset);

/* For a mount that is stopping, while its threads still serve. None awaits the kernel later. */
int page_cache_write_back_all(struct request *req, struct mount *mount);

/*
 * Drops the pages of every file and symlink, and these names in the root, each of which has
 * a NUL.
 */
int page_cache_drop_all(struct request *req, struct mount *mount, struct text names);

/*
 * Drops the pages of the encrypted files that are open. Returns whether there were any such
 * files.
 */
bool page_cache_drop_open_secrets(struct request *req, struct mount *mount);
