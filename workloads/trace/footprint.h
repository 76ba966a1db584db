/*
 * The parts of a device that a block trace touches. Only those are laid out in its file, so a trace
 * of a terabyte disk can play on a small one, and no read meets a hole.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define CHUNK_BYTES  (UINT64_C(16) << 10)
#define REGION_BYTES (UINT64_C(128) << 20)

/* All zero is empty. */
struct footprint {
    uint64_t bytes; /* in whole chunks */
    void *regions;  /* a tree, with a bit for each chunk */
};

/* Returns how many regions it had to add, each about 1 KiB of memory, or -ENOMEM. */
int footprint_add(struct footprint *footprint, uint64_t offset, uint64_t length);

/* Writes data to all of it, in rising order. Returns 0 or a negative errno. */
int footprint_fill(const struct footprint *footprint, int fd, const atomic_bool *stop);

void footprint_release(struct footprint *footprint);
