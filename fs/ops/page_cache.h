/*
 * The kernel's cache of file data, above measfs: when it may be kept, and getting dirty pages out
 * of it. It is kept from one open to the next unless the file was modified by someone below us.
 */
#pragma once

#include "fs/ops/handler.h"

bool page_cache_can_hold_writes(struct request *req, const struct fuse_file_info *info);

/* For each handle, as it is opened and released. The first says how the kernel is to cache. */
void page_cache_open(struct request *req, struct node *node, struct file *file,
                     struct fuse_file_info *info);
void page_cache_release(struct request *req, struct node *node, struct file *file,
                        const struct fuse_file_info *info);

/* Call before and after changing a file's content. The file then reaches to `end` at least. */
void page_cache_note_change(struct node *node, off_t end);

/* Accepts the present modification time as the result of our own changes, if there were any. */
void page_cache_settle(struct request *req, struct node *node, struct file *file);

/* Makes the kernel ask for the attributes again: after a change that its reply does not tell of. */
void page_cache_expire_attributes(struct request *req, fuse_ino_t ino);

/*
 * The same, and for the content from `offset` on. Not in a truncation, which holds up write-back.
 * Returns false if the mount is stopping, so that no thread might serve the kernel's writes.
 */
bool page_cache_expire(struct request *req, struct node *node, off_t offset);

/*
 * Makes the kernel write back what it holds from `offset` on. Returns 1, or 0 if it cannot hold
 * anything. Another thread has to serve those writes, so a mount that is stopping gives -ENOTCONN.
 */
int page_cache_write_back(struct request *req, struct node *node, off_t offset);

/* For a mount that is stopping, while its threads still serve. None awaits the kernel later. */
int page_cache_write_back_all(struct request *req);
