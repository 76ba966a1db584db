/* The control directory as the kernel sees it. None of it exists in the source. */
#pragma once

#include "fs/ops/request.h"

void control_stat(const struct mount *mount, fuse_ino_t ino, struct stat *attr);
int control_look_up(const struct mount *mount, fuse_ino_t parent, const char *name,
                    struct fuse_entry_param *entry);

/* The name and attributes of the directory's entry at `position`; NULL past the end. */
const char *control_list(const struct mount *mount, off_t position, struct stat *attr);

/* These two reply. */
void control_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info);
void control_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info);

ssize_t control_write(struct mount *mount, const char *data, size_t size,
                      const struct fuse_file_info *info);
void control_release(struct mount *mount, const struct fuse_file_info *info);
