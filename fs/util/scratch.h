/* Per-thread I/O buffers, so that no request allocates. One for each layer that needs its own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The most content that one read or write may carry. */
#define MAX_IO_BYTES ((size_t)1 << 20)

/* Enough for O_DIRECT on any device with sectors of up to 4 KiB. */
#define IO_ALIGNMENT 4096

/* Room for MAX_IO_BYTES in any format, at any alignment. */
#define SCRATCH_BYTES (MAX_IO_BYTES + (size_t)8 * IO_ALIGNMENT)

enum scratch_use {
    SCRATCH_CONTENT, /* what a caller of the file layer reads or copies */
    SCRATCH_STORED,  /* the same in its stored form */
    SCRATCH_ALIGNED, /* the same again, widened for O_DIRECT */
    SCRATCH_STAGING, /* for a conversion, which a write can set off */
    SCRATCH_USES,
};

/* SCRATCH_BYTES, aligned to IO_ALIGNMENT; NULL without memory. */
uint8_t *scratch(enum scratch_use use);

void scratch_thread_cleanup(void);
