/* The names of the processes that send requests, as far as they were asked for lately. */
#pragma once

#include "prof/attribution/attribution.h"

#include <stdatomic.h>

/* An id has one place, by its number. So many threads of one program rarely share a place. */
#define SENDER_PLACES 4096

struct sender {
    uint32_t process;
    char name[PROCESS_NAME_BYTES]; /* padded with zeros */
};

/* Whoever sets `is_taken` may use the rest. Others do not wait, and ask the kernel themselves. */
struct known_thread {
    atomic_bool is_taken;
    uint32_t id; /* as a request carries it */
    uint32_t process;
    uint64_t last_seen; /* in ticks */
};

struct known_process {
    atomic_bool is_taken;
    struct sender sender;
    uint64_t first_seen;
    uint64_t good_until;
};

/* All zero is empty. */
struct senders {
    struct known_thread threads[SENDER_PLACES];
    struct known_process processes[SENDER_PLACES];
};

/* Call before the reply, while the sender cannot have ended. `thread` is not 0. Thread-safe. */
struct sender sender_of(struct senders *senders, uint32_t thread, uint64_t now_ticks);
