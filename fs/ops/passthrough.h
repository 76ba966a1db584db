/*
 * Hands plain files to the kernel, which then reads and writes the source without us. The kernel
 * wants all handles of an inode to be alike, so the first one decides for those that overlap it.
 */
#pragma once

#include "fs/ops/operation.h"

/*
 * For each handle, as it is opened and released. The first returns the number by which the kernel
 * has the file, or 0.
 */
int passthrough_open(struct operation *op, struct node *node, struct file *file);
void passthrough_release(struct operation *op, struct node *node, struct file *file);
