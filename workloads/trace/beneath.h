/* How preparing and playing a trace reach files: never outside its directory, nor by a symlink. */
#pragma once

#include "workloads/files.h"

/* Returns a descriptor or a negative errno. */
int open_beneath(int dir_fd, const char *path, int flags, mode_t mode);

/* Opens the directory that holds `path`, and yields the last part. */
int open_parent(int dir_fd, const char *path, const char **name);

/* Reads, or writes incompressible bytes. Returns how many, or a negative errno. */
int64_t transfer_range(int fd, bool writes, uint64_t offset, uint64_t length);
