/*
 * An experiment is a plan and the record of its runs, which is what results.json saves. All that it
 * points at belongs to its pool. A text that does not apply is empty, never NULL.
 */
#pragma once

#include "workloads/plan/plan.h"

/* For each bin of a timeline, how many operations ended in each of some buckets of latency. */
struct heat {
    size_t bins;
    unsigned first_bucket;
    unsigned buckets;
    uint64_t counts[METER_BINS][HISTOGRAM_BUCKETS]; /* from the first bucket on */
};

/* What is compared besides throughput. */
enum measure {
    MEASURE_P50,
    MEASURE_P99,
    MEASURE_CPU,   /* seconds for each unit of work */
    MEASURE_SPACE, /* bytes on the disk for each byte of content */
    MEASURE_BULK,  /* the MB/s of a bulk writer beside the load */
    MEASURE_FIRST_FIGURE,
    MEASURES = MEASURE_FIRST_FIGURE + MAX_FIGURES,
};

/* How much I/O a command and its servers did in a mean turn. All zero for any other load. */
struct command_work {
    double called_bytes; /* as in struct usage */
    double served_bytes; /* by a mount; else by a disk, if those calls do not account for it */
    bool is_all_served;  /* by a mount, which sees whatever reaches the folder */
    bool is_untouched;   /* nothing was opened or changed at the folder's top */
};

/* What one cell did in one layout. */
struct run {
    double figure;     /* in the cell's unit; under an objective, what its own probes give, or 0 */
    const char *phase; /* "steady" if the figure has no other phase in it; else "whole" */
    double seconds;
    struct effort effort; /* all zero in the results of an earlier measfs */
    size_t rounds;        /* 0 in results from a measfs that did not pair its runs */
    double turn_s;
    struct batch turns;
    double rounding;           /* as in struct own_report */
    double measures[MEASURES]; /* 0 where not known, and for the two that `latency` has */
    struct command_work work;
    double disk_read_bytes, direct_write_bytes; /* in its turns, as in struct usage */
    double transient_from_s;
    double steady_from_s;
    bool never_settled;
    double bin_s;
    size_t bins;
    double timeline[METER_BINS];
    struct histogram latency;
    const struct heat *heat; /* NULL but in a cell's first run */
    size_t probe_count;
    const struct probe *probes;
    struct texts disturbances;
    struct mount_view mount;
    const char *directory;
};

/* The runs of one side of one group. Those of a group's cells with the same number took turns. */
struct cell {
    size_t run_count;
    const struct run *runs[MAX_RUNS];
};

/* Something true of the machine: a text or, if that is NULL, a number. */
struct fact {
    const char *name;
    const char *text;
    double number;
};

/* What must not change while an experiment lasts. */
struct fingerprint {
    const char *program, *plan, *kernel;
};

struct experiment {
    struct pool *pool;
    struct plan plan;
    const char *command; /* that repeats it */
    struct fingerprint fingerprint;
    const struct fact *environment; /* ends with a NULL name */
    struct cell *cells;             /* as the sides of the plan number them */
    bool is_complete;
    size_t stalls; /* times that the whole process stood still, so that a run was repeated */
    double stalled_s;
    void *document; /* the results.json that it was loaded from, if it was */
};

static inline struct cell *cell_of(const struct experiment *experiment, const struct side *side)
{
    return &experiment->cells[side->cell];
}

/* Of a group that is being run, all of whose cells have the same number. */
static inline size_t runs_of(const struct experiment *experiment, const struct group *group)
{
    return cell_of(experiment, group->sides)->run_count;
}

/* One that saved results lack has an empty text, and the number 0. */
static inline struct fact fact_named(const struct experiment *experiment, const char *name)
{
    for (const struct fact *fact = experiment->environment; fact->name; fact++)
        if (strcmp(fact->name, name) == 0)
            return (struct fact){name, fact->text ? fact->text : "", fact->number};
    return (struct fact){name, "", 0};
}

/* NULL for a figure that the plan does not have. */
static inline const char *measure_name(const struct plan *plan, enum measure measure)
{
    static const char *const names[] = {"p50", "p99", "cpu", "space", "writer"};
    const size_t figure = measure - MEASURE_FIRST_FIGURE;

    if (measure < MEASURE_FIRST_FIGURE)
        return names[measure];
    return figure < plan->figure_names.count ? plan->figure_names.items[figure] : NULL;
}

#define HOST_FACT   "host"
#define DATE_FACT   "started"
#define KERNEL_FACT "kernel"
#define CORES_FACT  "cores"

/* Those of the plan's home. Each has a text only if there is one. */
#define MOUNT_POINT_FACT "mount point"
#define DEVICE_FACT      "block device"
#define SOLE_USE_FACT    "use of the device" /* that it holds nothing but that mount */

/* The facts that say what was asked of the page cache, and what is unusual about the CPU time. */
#define CACHE_FACT "page cache"
#define CPU_FACT   "cpu time"

/* This fact has a text only if the order of the page cache's pages in memory was left to luck. */
#define PAGE_ORDER_FACT "page order"

/* With the name of a target or a side after it, the fact that says what that lies on. */
#define STACK_FACT "under "

/* CACHE_FACT ends with this if a job's own options were overridden. */
#define CACHED_JOB "fio ran with direct=0 on all sides, since a scheme may ignore O_DIRECT."
