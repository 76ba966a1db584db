/* What a turn takes of the machine: in this process, in all that it started, and in the kernel. */
#pragma once

#include "workloads/load/children.h"

#include <stdint.h>

struct usage {
    double cpu_s;        /* with the daemons' and the kernel's threads */
    double load_cpu_s;   /* the part of that in this process and in what it started */
    double own_code_s;   /* the part of that in which the load ran outside the kernel */
    double called_bytes; /* that were passed to read(), write() and the like, but not by a daemon */
    double calls;        /* of those functions */
    double block_bytes;  /* that the same processes had a block device move */
    double disk_read_bytes;    /* from a block device, also by a daemon if it lets us see that */
    double direct_write_bytes; /* past the page cache, at least; not by a daemon */
    double model_cpu_s;        /* of a device model, which is in none of the other times */
    double crowded_s;          /* in which others or a hypervisor had all its cores, at least */
};

struct usage usage_plus(struct usage a, struct usage b, double times);

/* How things stood at the beginning. */
struct usage_mark {
    bool counts_strangers;
    pid_t model;
    struct usage before;
    uint64_t began_ns;
    double idle_s;
    double interrupts_s;
    struct children others; /* processes that we did not start, but whose CPU time counts */
    double others_s[MAX_CHILDREN];
};

/*
 * The main thread calls both, with the mounts' daemons. With `counts_strangers`, the CPU time is
 * that of every process on the machine, because one of those serves the work. `model` is the daemon
 * that only plays a device, or 0.
 */
void usage_begin(struct usage_mark *mark, const struct children *daemons, pid_t model,
                 bool counts_strangers);
struct usage usage_since(const struct usage_mark *mark, const struct children *daemons);

/* A container does not show them. */
bool usage_sees_kernel_threads(void);
