/*
 * Notices when this whole process stands still: under SIGSTOP, in a frozen cgroup, or in a virtual
 * machine that is paused. The side whose turn it was would be blamed for that time.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct stall_watch {
    pthread_t thread;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t ending;
    bool is_ending;
    uint64_t seen_ns; /* when the process was last seen to run */
    uint64_t stalled_ns;
};

/* Returns 0 or a negative errno. Only a watch that began is to be ended. */
int stall_watch_begin(struct stall_watch *watch);
void stall_watch_end(struct stall_watch *watch);

/* For how many seconds the process has stood still since the last call. */
double stall_watch_take(struct stall_watch *watch);
