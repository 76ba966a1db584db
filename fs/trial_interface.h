/*
 * How measfs trial talks to a mount, through an unlisted file of the control directory. It writes
 * one order, and reads the slices that have ended, from the first on. The trial stops after its
 * last slice or when the file is closed. This is private: both sides must have the same version.
 */
#pragma once

#include "prof/names.h"

#include <stdint.h>

#define CONTROL_TRIAL_NAME "trial"

#define TRIAL_VERSION      1
#define TRIAL_MAX_SLICES   8192
#define TRIAL_MAX_SECONDS  3600
#define TRIAL_MIN_SLICE_NS 1000000

struct trial_order {
    uint32_t version;
    uint32_t slices;
    uint64_t slice_ns;
    char cipher[16];
    uint8_t rehearses[TRIAL_MAX_SLICES]; /* 1 for each slice that is to act as if encrypted */
};

/* The requests that arrived during one slice. */
struct trial_slice {
    uint64_t requests;
    uint64_t latency_ns; /* the sum, from receipt to reply */
    uint64_t ended_ns;   /* of the last of them, since the trial began */
    uint64_t part_ns[COST_PARTS];
};
