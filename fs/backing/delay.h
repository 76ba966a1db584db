/* Holds transfers until the modelled device, if there is one, would have finished them. */
#pragma once

#include "fs/device/model.h"
#include "fs/engine/engine.h"
#include "prof/account.h"

#include <pthread.h>
#include <stdatomic.h>

struct delay {
    atomic_bool has_device; /* changed under the lock */
    pthread_mutex_t lock;
    struct model model;
};

/* Puts a new, idle device in front of the source; NULL takes it away. Thread-safe. */
void delay_set_device(struct delay *delay, const struct device_profile *profile);

/* False if there is none. */
bool delay_get_device(struct delay *delay, struct device_profile *profile);

/*
 * Call when transfers that began at `entered_ns` have really ended. Those on `direct_fd` bypass the
 * modelled host cache. Fills the model's part of `report`.
 */
void delay_hold(struct delay *delay, const struct transfer *batch, size_t count, int direct_fd,
                bool is_for_header, uint64_t entered_ns, struct transfer_report *report);
