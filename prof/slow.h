/* The slowest recent requests, by the time that the daemon itself measured. Thread-safe. */
#pragma once

#include "base/json.h"
#include "prof/names.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define SLOW_REQUESTS   32
#define SLOW_KEPT_S     60
#define SLOW_PATH_BYTES 512

struct slow_request {
    unsigned op;
    uint32_t pid;
    uint64_t ended_ns; /* CLOCK_MONOTONIC */
    uint64_t layer_ns[PROF_LAYERS];
    char path[SLOW_PATH_BYTES]; /* printable */
};

struct slow_list {
    _Atomic uint64_t threshold_ns; /* what a request has to exceed; read without the lock */
    pthread_mutex_t lock;
    unsigned count;
    struct slow_request requests[SLOW_REQUESTS]; /* slowest first */
};

static inline bool slow_would_list(const struct slow_list *list, uint64_t ns)
{
    return ns > atomic_load_explicit(&list->threshold_ns, memory_order_relaxed);
}

void slow_init(struct slow_list *list);
void slow_destroy(struct slow_list *list);
void slow_add(struct slow_list *list, const struct slow_request *request);

/* Drops the requests that ended more than `age_s` ago. */
void slow_expire(struct slow_list *list, unsigned age_s);

/* Drops them all, and wipes their paths. */
void slow_wipe(struct slow_list *list);

void slow_write_text(struct slow_list *list, bool is_modelled, FILE *out);

/* An array; NULL without memory. */
json_t *slow_json(struct slow_list *list);
