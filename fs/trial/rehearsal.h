/*
 * A rehearsal does, beside a request on a plain file, what an encrypted format would add to it, and
 * throws the result away. It wraps the storage code, which knows nothing of it. It never writes to
 * the file. Its failures are ignored, because the caller's request does not depend on them. What it
 * leaves out is the writing of more bytes.
 */
#pragma once

#include "fs/store/file.h"

/* For one request. The keys are made up, and protect nothing. */
struct rehearsal {
    struct request *req;
    const struct format *format; /* with a paged layout */
    const struct master_key *master;
    const struct file_key *key;
    struct recent_pages *recent; /* the file's, of which only the pages' numbers mean anything */
    uint64_t ticks[COST_PARTS];  /* what the request has spent on it so far */
};

/* As file_read(), into a buffer of SCRATCH_BYTES. */
ssize_t rehearse_read(struct rehearsal *rehearsal, struct file *file, uint8_t *into, size_t length,
                      uint64_t offset);

/* As file_write(). `*reader` begins negative, and may become a descriptor for the caller to close.
 */
ssize_t rehearse_write(struct rehearsal *rehearsal, struct file *file, atomic_int *reader,
                       const void *from, size_t length, uint64_t offset);

/* Derives a file's key, as opening it would. */
void rehearse_open(struct rehearsal *rehearsal);

/* Makes a file with a header and without a name in the directory, which is gone at once. */
void rehearse_create(struct rehearsal *rehearsal, int dir_fd);
