/*
 * Hands plain files to the kernel, which then reads and writes the source without us. The kernel
 * wants all handles of an inode to be alike, so the first one decides for those that overlap it.
 */
#pragma once

#include "fs/ops/handler.h"

/* For each handle, as it is opened and released. The first says whether the kernel has the file. */
bool passthrough_open(struct request *req, struct node *node, struct file *file,
                      struct fuse_file_info *info);
void passthrough_release(struct request *req, struct node *node, struct file *file);
