/* The control directory as the kernel sees it. None of it exists in the source. */
#pragma once

#include "fs/ops/handler.h"

void control_stat(struct request *req, fuse_ino_t ino, struct stat *attr);
int control_look_up(struct request *req, fuse_ino_t parent, const char *name,
                    struct fuse_entry_param *entry);

/* The name and attributes of the directory's entry at `position`; NULL past the end. */
const char *control_list(struct request *req, off_t position, struct stat *attr);

/* These two reply. */
void control_open(struct request *req, fuse_ino_t ino, struct fuse_file_info *info);
void control_read(struct request *req, size_t size, off_t offset,
                  const struct fuse_file_info *info);

ssize_t control_write(struct request *req, const char *data, size_t size,
                      const struct fuse_file_info *info);
void control_release(struct request *req, const struct fuse_file_info *info);

/* For the files that are still open when the mount has ended. */
void control_free_unreleased(struct mount *mount);
