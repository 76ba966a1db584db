/*
 * GCM's nonces. A process counts up from one random start, for all its keys and threads, so it
 * never repeats a nonce itself, and meets another process's only if their two runs overlap. With R
 * runs of N nonces in all, the chance of that is under R N / 2^96. Random nonces would give
 * N^2 / 2^97, which one busy file takes past 2^-32 in a day. docs/guarantees.md has the figures.
 */
#pragma once

#include <stdint.h>

#define GCM_NONCE_BYTES 12

/* A thread takes so many at a time, so that threads seldom meet. */
#define NONCES_PER_BATCH 256

/*
 * The part of the run that one thread has taken. It starts as zeros. A copy would repeat the
 * nonces, so it must never be copied, and the child of a fork() must not encrypt if its parent has.
 */
struct nonce_batch {
    uint32_t prefix;
    uint64_t next;
    unsigned left;
};

/* Returns 0, or a negative errno if there is no random start to be had. */
int nonce_draw(struct nonce_batch *batch, uint8_t nonce[GCM_NONCE_BYTES]);
