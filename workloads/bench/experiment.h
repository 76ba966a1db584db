/*
 * An experiment, from its plan to its comparisons. All that it points at belongs to its pool. A
 * text that does not apply is empty, never NULL.
 */
#pragma once

#include "workloads/bench/plan.h"
#include "workloads/paired/mount_view.h"

#include <string.h>

#define MAX_CELLS 2000

/* A run keeps its slices in this many batches at most. */
#define RUN_BATCHES 4

/* For each bin of a timeline, how many operations ended in each of some buckets of latency. */
struct heat {
    size_t bins;
    unsigned first_bucket;
    unsigned buckets;
    uint64_t counts[METER_BINS][HISTOGRAM_BUCKETS]; /* from the first bucket on */
};

/* One measurement of one cell. */
struct run {
    double figure;     /* in the cell's unit */
    const char *phase; /* "steady" if the figure has no other phase in it; else "whole" */
    double seconds;
    size_t slices; /* 0 in results from a measfs that did not pair its runs */
    double slice_s;
    double bytes_per_s;
    size_t batch_count;
    struct batch batches[RUN_BATCHES];
    double transient_from_s;
    double steady_from_s;
    bool never_settled;
    double bin_s;
    size_t bins;
    double timeline[METER_BINS];
    struct histogram latency;
    const struct heat *heat; /* NULL but in a cell's first run */
    struct texts disturbances;
    struct mount_view mount;
    const char *directory;
};

struct comparison {
    double ratio;         /* of throughput, to the baseline's */
    double cost;          /* 1 - ratio */
    struct interval ci95; /* of the cost */
    double p;
    double p_adjusted;
    bool is_significant;
    double predicted_cost;     /* the median of the runs' own, or NAN */
    double shares[COST_PARTS]; /* the mean of the runs' own */
    size_t pairs;              /* of slices; 0 if the runs were not paired */
    bool has_carry_over;       /* as in struct paired_cost */
    double cost_alone;
};

struct target {
    const char *name;
    bool is_modelled;
    const char *directory; /* of a real one */
    const char *device;    /* of a model, as a mount is told it */
    struct device_profile profile;
};

/* One thing to measure. The cells of a group differ only in variant and cipher. */
struct cell {
    const char *workload;
    const char *argument;
    void *context;     /* as in struct job; NULL in results that were read back */
    const char *label; /* the workload, with the parameters that vary in the plan */
    const char *unit;
    struct parameters parameters;
    struct target target;
    const char *variant;
    const char *cipher;
    size_t run_count;
    const struct run *runs[MAX_RUNS];

    /* experiment_analyse() derives the rest. A group is known by its first cell. */
    struct cell *group;
    struct cell *next_in_group;
    struct sample sample;
    struct interval ci95;        /* of the mean; 0 with fewer than two runs */
    bool is_precise;             /* the mean is known within 5% */
    const struct cell *baseline; /* NULL unless both have the two runs that a comparison needs */
    struct comparison comparison;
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

struct cell_list {
    size_t count;
    const struct cell *cells[MAX_CELLS];
};

struct experiment {
    struct pool *pool;
    struct plan plan;
    const char *command; /* that repeats it */
    struct fingerprint fingerprint;
    const struct fact *environment; /* ends with a NULL name */
    size_t cell_count;
    struct cell *cells;         /* after the last comes one whose workload is NULL */
    struct cell_list costs;     /* those compared with plain */
    struct cell_list overheads; /* plain ones compared with native */
    bool is_complete;
    void *document; /* the results.json that it was loaded from, if it was */
};

static inline bool cell_is(const struct cell *cell, const char *variant)
{
    return strcmp(cell->variant, variant) == 0;
}

/* Results from elsewhere may have no labels. */
static inline const char *label_of(const struct cell *cell)
{
    return *cell->label ? cell->label : cell->workload;
}

bool are_of_one_group(const struct cell *a, const struct cell *b);

/* Whether the stopping rule is content: with the comparisons or, without any, with the means. */
bool group_is_precise(const struct cell *group);

/* Makes the cells of the plan, and checks the files and directories that it names. */
int experiment_expand(struct experiment *experiment, struct error *error);

/* Derives the groups, means, intervals and comparisons from the runs. */
void experiment_analyse(struct experiment *experiment);
