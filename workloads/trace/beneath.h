/* How preparing and playing a trace reach files: never outside its directory, nor by a symlink. */
#pragma once

#include "base/files.h"

/* Returns a descriptor or a negative errno. */
int open_beneath(int dir_fd, const char *path, int flags, mode_t mode);

/* Opens the directory that holds `path`, and yields the last part. */
int open_parent(int dir_fd, const char *path, const char **name);

/* The most that one system call moves. */
#define NOISE_BYTES ((size_t)1 << 20)

/* Writes incompressible bytes. Returns 0 or a negative errno. */
int write_noise(int fd, uint64_t offset, uint64_t length);

/* Reads into `sink`, which has NOISE_BYTES. Returns how many there were, or a negative errno. */
int64_t read_away(int fd, void *sink, uint64_t offset, uint64_t length);
