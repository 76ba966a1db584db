/* Reads a whole file and goes on past damage: for checking and for rescue. */
#pragma once

#include "fs/store/file.h"

/* A stretch of the content. Adjacent blocks that fail alike make one piece. */
struct piece {
    uint64_t offset;
    uint64_t length;
    const uint8_t *data; /* NULL for a hole, and with an error */
    int error;           /* -EBADMSG for damage, or what the source reported */
};

/* A result other than 0 ends the scan and becomes its result. */
typedef int piece_visitor(void *context, const struct piece *piece);

/* Visits the pieces in order. Returns 0 or a negative errno. */
int file_scan(struct file *file, piece_visitor *visit, void *context);
