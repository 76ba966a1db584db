/* Shows each request of one thread to the observers, from its receipt to its reply. */
#pragma once

#include "fs/intake/intake.h"
#include "fs/observe/credit.h"
#include "fs/observe/observers.h"

struct observer {
    struct observers *all;
    struct request *req;
    bool caches_reads; /* the kernel does, and so may read ahead */
    bool times_copies; /* as the intake says */
    struct prof_shard *shard;
    struct credit credit;

    uint64_t echo_received; /* 0 unless the request reads the echo file */
    uint64_t reply_started; /* 0 until then */
    struct trial_ticket trial;
    struct stretch_log log;
    uint64_t transport_ns; /* the last awaited request's time outside the daemon's own work */
};

/* Set the first four members and zero the rest. What it takes lasts as long as the observers. */
int observer_init(struct observer *observer);

/* Call as soon as the intake has given it. Returns what a trial wants rehearsed, or NULL. */
struct rehearsal *observe_receipt(struct observer *observer, const struct message *message,
                                  const struct receipt *receipt);

/* Call just before a reply, while the kernel still holds the request's node. */
void observe_reply(struct observer *observer, const struct message *message);

/* Call for every request, at once after any reply. */
void observe_end(struct observer *observer);
