/*
 * An experiment, from its plan to its comparisons. All that it points at belongs to its pool. A
 * text that does not apply is empty, never NULL.
 */
#pragma once

#include "workloads/experiment/plan.h"

#include <string.h>

#define MAX_CELLS 2000

/* The sides that schemes are compared with: the directory, and a loop device in it. */
#define NATIVE_SIDE "native"
#define IMAGE_SIDE  "image"

/* For each bin of a timeline, how many operations ended in each of some buckets of latency. */
struct heat {
    size_t bins;
    unsigned first_bucket;
    unsigned buckets;
    uint64_t counts[METER_BINS][HISTOGRAM_BUCKETS]; /* from the first bucket on */
};

/* What is compared besides throughput. Less of each is better, but a figure may be anything. */
enum measure {
    MEASURE_P50,
    MEASURE_P99,
    MEASURE_CPU,   /* seconds for each unit of work */
    MEASURE_SPACE, /* bytes on the disk for each byte of content */
    MEASURE_FIRST_FIGURE,
    MEASURES = MEASURE_FIRST_FIGURE + MAX_FIGURES,
};

/* How much I/O a command and its servers did in a mean turn. All zero for any other load. */
struct command_work {
    double called_bytes; /* as in struct usage */
    double
        served_bytes; /* by a mount; else by a disk, if read() and write() do not account for it */
    bool is_all_served; /* by a mount, which sees whatever reaches the folder */
    bool is_untouched;  /* nothing was opened or changed at the folder's top */
};

/* What one cell did in one layout. */
struct run {
    double figure;     /* in the cell's unit */
    const char *phase; /* "steady" if the figure has no other phase in it; else "whole" */
    double seconds;
    double bytes;  /* that the load is known to have moved; not kept in results.json */
    size_t rounds; /* 0 in results from a measfs that did not pair its runs */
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
    struct texts disturbances;
    struct mount_view mount;
    const char *directory;
};

/* A side's figure over its baseline's. All zero if it is not known. */
struct ratio {
    double value;
    struct interval ci95;
};

/* Why two sides' figures cannot be compared. */
enum doubt {
    DOUBT_NONE,
    DOUBT_VARYING_WORK, /* the sides may have done the same, but that has not been shown */
    DOUBT_OTHER_WORK,
    DOUBT_OTHER_CACHE, /* the side used a cache where its baseline went to the disk */
    DOUBT_NO_WORK,
};

/* One cell against another of its group. */
struct comparison {
    const struct cell *side;
    const struct cell *baseline;
    bool is_overhead;          /* the price of measfs or of a loop device, with no encryption */
    bool prices_encryption;    /* encrypted against plain, which gets a verdict */
    struct paired_cost paired; /* the cost and its interval are NAN if there is a doubt */
    enum doubt doubt;
    struct ratio work; /* that the doubt rests on */
    struct ratio ratios[MEASURES];
    size_t pairs; /* of turns; 0 if the runs were not paired */
    double p_adjusted;
    bool is_significant;
    double predicted_cost;     /* the median of the runs' own, or NAN */
    double shares[COST_PARTS]; /* the mean of the runs' own */
};

struct target {
    const char *name; /* empty where the sides are the user's, and each has its own directory */
    bool is_modelled;
    const char *directory; /* of a real one */
    const char *device;    /* of a model, as a mount is told it */
    struct device_profile profile;
};

/* One side of one thing to measure. The cells of a group differ only in variant and cipher. */
struct cell {
    const char *workload;
    const char *argument;
    const char *label; /* the workload, with the parameters that vary in the plan */
    const char *unit;
    struct parameters parameters;
    struct target target;
    const char *variant; /* the side's name */
    const char *cipher;
    const char *baseline; /* in a plan with schemes, the side that it is compared with */
    const char *setup;    /* there, as in struct site */
    bool works_in_place;  /* so all its runs have the same files */
    size_t run_count;
    const struct run *runs[MAX_RUNS];

    /* For running. Results that were read back have none of these. */
    const struct scheme *scheme;
    void *context; /* as in struct job */
    struct side_pace pace;
    bool prints_much;  /* as in struct job */
    double spent_s;    /* on the group's layouts, in its first cell */
    double data_bytes; /* there too: the most that a user's own load has put into one folder */

    /* The analysis derives the rest. A group is known by its first cell. */
    struct cell *group;
    struct cell *next_in_group;
    double throughput; /* that is compared: its work over its time, or with whole runs their mean */
    struct sample sample;
    struct interval ci95;    /* of the mean; 0 with fewer than two runs */
    bool is_precise;         /* the mean is known within 5% */
    size_t comparison_count; /* 0 unless it has a baseline, and both have two runs */
    struct comparison comparisons[MAX_BASELINES];
};

/* Something true of the machine: a text or, if that is NULL, a number. */
struct fact {
    const char *name;
    const char *text;
    double number;
};

/* A scheme that this machine or user cannot have. */
struct skipped {
    const char *side;
    const char *why;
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
    size_t cell_count;
    struct cell *cells; /* after the last comes one whose workload is NULL */
    size_t skipped_count;
    struct skipped skipped[MAX_SIDES];
    size_t comparison_count;
    size_t cost_count; /* of those that are not overheads, which come first */
    struct comparison *comparisons[MAX_BASELINES * MAX_CELLS];
    bool is_complete;
    size_t stalls; /* times that the whole process stood still, so that a run was repeated */
    double stalled_s;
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

static inline enum exposure exposure_of(const struct comparison *comparison)
{
    return exposure_between(comparison->paired.ci95.low, comparison->paired.ci95.high);
}

/* On how many separate sets of files the cell has run. */
static inline size_t layouts_of(const struct cell *cell)
{
    return cell->works_in_place ? 1 : cell->run_count;
}

static inline bool was_skipped(const struct experiment *experiment, const char *name)
{
    for (size_t i = 0; i < experiment->skipped_count; i++)
        if (strcmp(experiment->skipped[i].side, name) == 0)
            return true;
    return false;
}

/* NULL for a figure that the plan does not have. */
const char *measure_name(const struct plan *plan, enum measure measure);

/* Whether the cell is a mount, in which its command did nothing at all. */
bool cell_was_idle(const struct cell *cell);

bool are_of_one_group(const struct cell *a, const struct cell *b);

/*
 * Makes the cells of the plan, and checks the files and directories that it names. It tries each
 * scheme out, and fails with -ENOPKG if all of them had to be skipped.
 */
int experiment_expand(struct experiment *experiment, struct error *error);

/* Derives the groups, means, intervals and comparisons from the runs. */
void experiment_analyse(struct experiment *experiment);

/* Renews what the stopping rule needs of one group, in an experiment that was analysed before. */
void group_analyse(struct cell *group, const struct plan *plan);

/* What one analysed cell loses against another of its group, with that chance of a miss. */
struct paired_cost cost_between(const struct cell *side, const struct cell *baseline,
                                const struct plan *plan, double significance);
