/* A request from the kernel, from its receipt to its reply, and its way through the profiler. */
#pragma once

#include "fs/intake/intake.h"
#include "fs/mount/credit.h"
#include "fs/mount/mount.h"

/* The name in a request to create a file that is to have none. No file can be called that. */
#define NAMELESS "/"

/* Each thread of the loop has one, and sets its first four members once. */
struct exchange {
    struct request request;
    struct intake *intake;
    struct prof_shard *shard;
    struct credit credit;

    const struct fuse_in_header *header; /* the request as the kernel wrote it */
    bool is_with_intake;                 /* which is yet to be told that it is served */
    uint64_t echo_received;              /* 0 unless it reads the echo file */
    uint64_t reply_started;
    struct trial_ticket trial;
    struct stretch_log log;
    uint64_t transport_ns; /* the last awaited request's time from its reply on, and before its
                              receipt */
};

/* For a request that the loop made. */
static inline struct exchange *exchange_of(struct request *req)
{
    return (struct exchange *)req;
}

/* Call as soon as the intake has given it. */
void exchange_begin(struct exchange *exchange, const struct fuse_in_header *header,
                    const struct receipt *receipt);

/* Call just before replying, while the kernel still holds the request's node. */
void exchange_replying(struct exchange *exchange);

/* Call just after. Returns `result`, so that both fit in one expression. */
int exchange_replied(struct exchange *exchange, int result);

void exchange_end(struct exchange *exchange);
