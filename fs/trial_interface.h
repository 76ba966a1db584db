/*
 * How measfs trial talks to a mount, through an unlisted file of the control directory. It writes
 * one order, and reads the slices that have ended, from the first on. The trial stops when its time
 * or its slices are used up, or when the file is closed. Afterwards it writes a struct
 * trial_outcome, for the statistics to show. This is private: both sides must have the same
 * version.
 */
#pragma once

#include "prof/names.h"

#include <stdint.h>

#define CONTROL_TRIAL_NAME "trial"

#define TRIAL_VERSION      3
#define TRIAL_MAX_SLICES   8192
#define TRIAL_MAX_SECONDS  3600
#define TRIAL_MIN_SLICE_NS 1000000

/* Requests are added up apart by what makes them slow or fast, whether or not they rehearse. */
enum trial_kind {
    TRIAL_RANDOM_READ,
    TRIAL_SEQUENTIAL_READ,
    TRIAL_RANDOM_WRITE,
    TRIAL_SEQUENTIAL_WRITE,
    TRIAL_SYNC,
    TRIAL_SCATTERED_SYNC, /* after many random writes, as at a database's checkpoint */
    TRIAL_OTHER,
    TRIAL_KINDS,
};

struct trial_order {
    uint32_t version;
    uint32_t first_quota; /* the requests in each of the first two slices; at least 1 */
    uint64_t slice_ns;    /* how long a slice is meant to last on average */
    uint64_t duration_ns;
    char cipher[16];
    uint8_t rehearses[TRIAL_MAX_SLICES]; /* 1 for each slice that is to act as if encrypted */
};

struct trial_slice {
    uint64_t lasted_ns; /* from the arrival of its first request to that of the next slice's */
    uint64_t requests[TRIAL_KINDS];
    uint64_t latency_ns[TRIAL_KINDS]; /* the sum, from receipt to reply */
    uint64_t part_ns[COST_PARTS];
};
