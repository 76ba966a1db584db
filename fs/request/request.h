/*
 * One piece of work on a source: a request from the kernel, or the work of an offline command. It
 * is the first parameter of all storage code, which keeps no state of its own for a thread or for
 * the process. One thread uses it at a time, and may keep it for its next piece of work.
 */
#pragma once

#include "crypto/block.h"
#include "fs/engine/engine.h"
#include "prof/account.h"

/* The most content that one read or write may carry. */
#define MAX_IO_BYTES ((size_t)1 << 20)

/* Enough for O_DIRECT on any device with sectors of up to 4 KiB. */
#define IO_ALIGNMENT 4096

/* Room for MAX_IO_BYTES in any format, at any alignment. */
#define SCRATCH_BYTES (MAX_IO_BYTES + (size_t)16 * IO_ALIGNMENT)

enum scratch_use {
    SCRATCH_CONTENT,   /* what a caller of the file layer reads or copies */
    SCRATCH_STORED,    /* the same in its stored form */
    SCRATCH_ALIGNED,   /* the same again, widened for O_DIRECT */
    SCRATCH_STAGING,   /* for a conversion, which a write can set off */
    SCRATCH_REHEARSAL, /* apart from the rest, so that no rehearsal can reach a file */
    SCRATCH_USES,
};

/* Whom a thread acts for in the source; see identity.h. All zero is the process itself. */
struct identity {
    bool is_callers;
    uid_t uid;
    gid_t gid;
};

/* Whoever has set the work going, for the work that may last minutes. */
struct overseer {
    void (*on_stall)(void *context, bool is_stalled);
    bool (*has_given_up)(void *context);
    void *context;
};

/* To make one, set `backing` and zero the rest. End it with request_release(). */
struct request {
    struct backing *backing;

    /* These are NULL in an offline command. */
    struct node_table *nodes;
    struct helper_pool *pool;
    const struct overseer *overseer;

    struct identity identity;
    struct prof_span span;

    /* Made when they are first needed and then kept, so that serving allocates nothing. */
    bool feeds_device; /* its buffers are used with O_DIRECT */
    uint8_t *scratch[SCRATCH_USES];
    struct cipher_state ciphers;
    struct io_uring *ring;
};

void request_release(struct request *req);

/* Wipes the plaintext and the keys that this thread's work has left. It can be used again. */
void request_wipe(struct request *req);

/* A buffer for transfers, to be freed; NULL without memory. */
void *request_alloc(const struct request *req, size_t size);

/* SCRATCH_BYTES, aligned to IO_ALIGNMENT; NULL without memory. */
uint8_t *scratch(struct request *req, enum scratch_use use);

/*
 * Marks the start and the end of a stretch that may last minutes, such as a conversion or the wait
 * for one. The request loop lets another thread serve meanwhile. Stalls must not nest.
 */
void request_stall(struct request *req, bool is_stalled);

/* Whether nobody waits for the result any more. */
bool request_is_abandoned(struct request *req);
