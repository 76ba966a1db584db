/*
 * A live trial: the requests are cut into slices, and in some of those every request on a plain
 * file is accompanied by a rehearsal of encryption. The requests themselves move a trial on, so it
 * needs no thread, and is over when its time is. Thread-safe. Failures are negative errnos.
 */
#pragma once

#include "fs/trial/rehearsal.h"
#include "fs/trial_interface.h"

struct trial {
    _Atomic uint64_t ends_ns; /* 0 unless one is running; changed under the lock */
    pthread_mutex_t lock;     /* guards the rest */
    const void *owner;        /* of the present or the last one; NULL once that has left */
    unsigned number;
    struct trial_state *state; /* made for the first trial, and kept until trial_destroy() */
};

/* One request's part in a trial. */
struct trial_ticket {
    uint64_t arrived_ns; /* 0 if it has none */
    unsigned number;
    size_t slice;
    enum trial_kind kind;
    struct rehearsal rehearsal;
};

/* -EBUSY while another is running, and -EPROTO or -EINVAL for a bad order. */
int trial_start(struct trial *trial, const void *owner, const void *order, size_t size);

/* Does nothing unless the trial is that owner's. */
void trial_stop(struct trial *trial, const void *owner);

/* Copies from the array of the slices that have ended, and returns how many bytes. */
size_t trial_read(struct trial *trial, const void *owner, void *into, size_t size, uint64_t offset);

/* Call once a request's span has begun, with an unused ticket. Returns what it has to rehearse, or
 * NULL. */
struct rehearsal *trial_enter(struct trial *trial, struct request *req,
                              struct trial_ticket *ticket);

/* Just before its reply. */
void trial_leave(struct trial *trial, struct trial_ticket *ticket);

/* No request may be under way. */
void trial_destroy(struct trial *trial);
