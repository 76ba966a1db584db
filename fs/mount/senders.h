/* The names of the processes that send requests. Each thread of the loop has its own list. */
#pragma once

#include "prof/attribution/attribution.h"

#define SENDERS 32

struct sender {
    uint32_t thread; /* the id that a request carries */
    uint32_t process;
    uint64_t first_seen; /* in ticks */
    uint64_t good_until;
    char name[PROCESS_NAME_BYTES]; /* padded with zeros */
};

/* All zero is empty. */
struct senders {
    struct sender by_thread[SENDERS];
};

/* Call before the reply, while the sender cannot have ended. `thread` is not 0. */
const struct sender *sender_of(struct senders *senders, uint32_t thread, uint64_t now_ticks);
