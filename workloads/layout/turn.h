/*
 * What a side did in its turns. A turn is one pass of its load, or several if the load uses up its
 * file before the time is over.
 */
#pragma once

#include "workloads/layout/disk.h"
#include "workloads/layout/usage.h"
#include "workloads/load/job.h"
#include "workloads/stats/pairs.h"

/* What the load, the CPUs and the disk did in the same time, which includes any lead-in. */
struct effort {
    double seconds;
    double work;  /* in the workload's unit times seconds */
    double bytes; /* that the load is known to have moved */
    struct usage usage;
    struct disk_use disk;
};

/* One turn, with the flushes that are charged to it. */
struct turn_record {
    struct work work; /* that counts, by the clock */
    uint64_t flush_ns;
    uint64_t operations;
    struct effort effort;
    struct own_report report;
};

/* Sums over the turns that count. */
struct tally {
    size_t count;
    struct batch turns;
    double seconds; /* by the clock, also where the load gave its own throughput */
    struct effort effort;
    double rounding; /* as in struct own_report */
    double figures[MAX_FIGURES];
    double bulk_mb_s;
};

/* Adds a pass, and what the machine did meanwhile, to its turn. */
void turn_add_pass(struct turn_record *turn, const struct job *job, const struct pass_outcome *pass,
                   struct usage usage, struct disk_use disk);

void tally_add(struct tally *tally, const struct turn_record *turn, bool follows_itself);

struct effort effort_plus(struct effort a, struct effort b);
