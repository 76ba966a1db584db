/*
 * One large transfer, moved in a few pieces, so that the cipher can work on one piece while the
 * device moves the others. Failures are negative errnos.
 */
#pragma once

#include "fs/backing/data.h"

#define MAX_PIECES ENGINE_MAX_BATCH

/* The caller sets the first three members and zeros the rest. All are aligned for O_DIRECT. */
struct pieces {
    const struct backing_file *file;
    uint8_t *buffer;
    uint64_t offset; /* of the buffer's first byte, in the file */

    size_t started;
    size_t finished;
    size_t started_bytes;
    struct transfer transfers[MAX_PIECES];
};

/* Whether such a transfer can be moved in pieces, and is large enough to gain by it. */
bool pieces_pay(struct request *req, const struct backing_file *file, size_t length,
                uint64_t offset);

/* Begins to move the buffer's next bytes, up to `end`. The kernel owns them until they are done. */
void pieces_start(struct request *req, struct pieces *pieces, enum transfer_kind kind, size_t end);

/*
 * Waits for the first piece that is not yet finished, and yields where in the buffer the bytes that
 * it moved end. A read that meets the end of the file is -EBADMSG. Call it once for each piece.
 */
int pieces_finish(struct request *req, struct pieces *pieces, size_t *end);
