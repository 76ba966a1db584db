/*
 * Converting a file that the kernel knows. A conversion can move the file's modification time, so
 * that backups see it (see file_convert.c), and the kernel has a time of its own to keep in step.
 * Failures are negative errnos.
 */
#pragma once

#include "fs/ops/operation.h"

/* As file_convert(), or with no `format` as file_upgrade(). */
int convert_node(struct operation *op, struct node *node, const struct format *format);

/* Due after any other conversion, with the modification time from before it. */
void conversion_tell_kernel(struct operation *op, struct node *node, struct file *file,
                            time_t mtime_before);

/*
 * Under cache=writeback the kernel never takes a new modification time from us, and sends its own
 * with every change of the inode. Whether this SETATTR is that, and would undo a conversion's time.
 * Due for every SETATTR of times, since any other new time ends the difference between the two.
 */
bool conversion_overrules_mtime(struct operation *op, const struct held *target);
