/*
 * A rehearsal does, beside a request on a plain file, what an encrypted format would add to it, and
 * throws the result away. It never writes to the file. Its failures are ignored, because the
 * caller's request does not depend on them. What it leaves out is the writing of more bytes.
 */
#pragma once

#include "fs/format/format.h"
#include "fs/request/crew.h"

/* For one request. The keys are made up, and protect nothing. */
struct rehearsal {
    const struct format *format; /* with a paged layout */
    const struct master_key *master;
    const struct file_key *key;
    uint64_t ticks[COST_PARTS]; /* what the request has spent on it so far */
};

/* How much longer than `length` the read from the source would be. */
size_t rehearsal_read_surplus(const struct rehearsal *rehearsal, size_t length, uint64_t offset);

/* Does the cipher's work for the `length` bytes, at least 1, that a read has got. */
void rehearse_decryption(struct request *req, const struct recent_pages *recent,
                         const uint8_t *data, size_t length, uint64_t offset);

/* A write that is being rehearsed. The caller sets the first five members. */
struct rehearsed_write {
    struct recent_pages *recent; /* the file's, of which only the pages' numbers mean anything */
    const uint8_t *data;
    size_t length;
    uint64_t offset;
    uint64_t file_size;
    uint8_t *stored;
    struct crew_job job;
};

/* Whether the format may have to read the pages at the write's ends. */
bool rehearsal_reads_to_write(const struct rehearsal *rehearsal,
                              const struct rehearsed_write *write);

/*
 * These two go around the real write. `reader` is the same file, opened for reading only, or NULL
 * to leave the reads out.
 */
void rehearse_write_begin(struct request *req, struct rehearsed_write *write,
                          const struct backing_file *reader, bool is_direct);
void rehearse_write_end(struct request *req, struct rehearsed_write *write);

/* Derives a file's key, as opening it would. */
void rehearse_open(struct request *req);

/* Makes a file with a header and without a name in the directory, which is gone at once. */
void rehearse_create(struct request *req, int dir_fd);

/* Reads the first bytes of the file behind `fd`, as learning its size would. */
void rehearse_inspection(struct request *req, int fd);
