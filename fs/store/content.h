/*
 * The content of one backing file, whatever its format. Takes no locks: file.h says who may call
 * what at the same time. Failures are negative errnos, with -EBADMSG for damage.
 */
#pragma once

#include "crypto/block.h"
#include "fs/backing/data.h"
#include "fs/store/redo.h"

struct content {
    const struct backing_file *file;
    struct redo *redo; /* NULL if writes need no protection */
    struct header header;
    struct file_key *key;  /* NULL unless encrypted */
    _Atomic uint64_t size; /* not kept for FORMAT_PLAIN, which others may change below us */
};

/* The first bytes of a backing file, and what they say. */
struct head {
    uint8_t bytes[HEADER_BYTES];
    struct header header;
};

/* Reads nothing from a source without keys. */
int head_read(struct head *head, const struct source *source, int open_fd);

/* Takes up a file that is neither converting nor damaged. -ENOKEY if that needs a missing key. */
int content_attach(struct content *content, const struct source *source,
                   const struct backing_file *file, const struct head *head);

/* Gives an empty backing file a format. An encrypted one needs the source's master key. */
int content_create(struct content *content, const struct source *source,
                   const struct backing_file *file, enum format format);

void content_release(struct content *content);

int64_t content_size(const struct content *content);

/* At most MAX_IO_BYTES at a time. A read is short only at the end of the file. */
ssize_t content_read(const struct content *content, void *into, size_t length, uint64_t offset);

/* A failure leaves all bytes outside the range as they were. Only a plain write can be short. */
ssize_t content_write(struct content *content, const void *from, size_t length, uint64_t offset);

int content_resize(struct content *content, uint64_t size);

/* As fallocate(2), with KEEP_SIZE, PUNCH_HOLE and ZERO_RANGE. */
int content_allocate(struct content *content, int mode, uint64_t offset, uint64_t length);

/* As lseek(2) with SEEK_DATA or SEEK_HOLE. */
int64_t content_seek(const struct content *content, uint64_t offset, int whence);
