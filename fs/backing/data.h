/*
 * File data in the source, at any offset and length, through the chosen engine and reported to
 * the account. Failures are negative errnos.
 */
#pragma once

#include "fs/backing/calls.h"

enum io_engine {
    IO_AUTO,
    IO_SYNC,
    IO_URING,
};

struct backing_file {
    int fd;
    int direct_fd; /* the same file with O_DIRECT, or -1 to go through the page cache */
};

#define NO_BACKING_FILE ((struct backing_file){.fd = -1, .direct_fd = -1})

static inline struct backing_file buffered_file(int fd)
{
    return (struct backing_file){.fd = fd, .direct_fd = -1};
}

/* Call before any thread starts. Fails only for IO_URING, when the kernel refuses it. */
int backing_choose_engine(struct request *req, enum io_engine choice, bool direct, int root_fd);

void backing_file_close(struct request *req, struct backing_file *file);

/* Short only at the end of the file. A transfer may be up to a request's size in stored form. */
ssize_t backing_read(struct request *req, const struct backing_file *file, void *into,
                     size_t length, uint64_t offset);

/*
 * Writes everything, front to back, or fails. `written`, if given, is set to how much reached the
 * file. With O_DIRECT the rest of the first and last 4 KiB page is read and written back, so the
 * caller must keep other writers out of both.
 */
int backing_write(struct request *req, const struct backing_file *file, const void *from,
                  size_t length, uint64_t offset, size_t *written);

/* Waits for a transfer that was given to the engine's start(), and reports it to the account. */
void backing_await(struct request *req, const struct transfer *transfer);

/* Makes a range inside the file read as zeros: a hole if the filesystem can punch one. */
int backing_zero(struct request *req, const struct backing_file *file, uint64_t offset,
                 uint64_t length);

/* For files and directories. */
int backing_sync(struct request *req, int open_fd, bool data_only);

/* The same for one that is not open: `fd` may be O_PATH. */
int backing_sync_inode(struct request *req, int fd);
