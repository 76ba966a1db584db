/*
 * What follows from an experiment's runs: a table for each group, with a row for each side, and a
 * comparison of each row with each of its baselines. Every form of output is made from these.
 */
#pragma once

#include "workloads/experiment/experiment.h"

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
    DOUBT_NO_CAPACITY,   /* the baseline meets the objective at no rate */
    DOUBT_UNTIMED_QUEUE, /* the side fell behind the pace, and its latency does not show that */
};

/* Why a comparison, although it is fair, may not show a cost that a real load would have. */
enum blind_spot {
    BLIND_SPOT_NONE,
    BLIND_SPOT_OWN_PACE, /* the load set its own pace, and has no latency to judge it by */
    BLIND_SPOT_OVERLOAD, /* even the baseline could not keep up with the rate */
    BLIND_SPOT_OWN_WORK, /* it was busy computing */
    BLIND_SPOT_MEMORY,   /* the data did not reach the disk */
    BLIND_SPOT_LOOP,     /* the loop device under a scheme was slower than the scheme */
    BLIND_SPOTS,
};

/* What a table's sides are judged by. */
enum yardstick {
    BY_THROUGHPUT,
    BY_CAPACITY, /* which then stands in the place of the throughput */
    BY_P99,
    BY_MEDIAN,  /* of too few latencies for the former */
    BY_SEVERAL, /* only for tables that are taken together */
};

static inline bool is_latency(enum yardstick yardstick)
{
    return yardstick == BY_P99 || yardstick == BY_MEDIAN;
}

struct comparison {
    const struct row *row, *baseline;
    struct paired_cost paired; /* NAN if there is a doubt, other than the last */

    /*
     * What verdicts, ranks and the gate go by. It is the former, unless the yardstick is a latency.
     * The reciprocal of that then counts as a speed, so that twice the p99 is a cost of a half.
     */
    struct paired_cost judged;

    size_t pairs; /* of turns; 0 if the runs were not paired */
    enum doubt doubt;
    struct ratio work; /* that the doubt rests on */
    enum blind_spot blind_spot;
    struct ratio ratios[MEASURES];
    double p_adjusted; /* for the number of comparisons */

    /* For measfs's encrypted files against its plain ones, which gets a verdict. */
    bool prices_encryption;
    double predicted_cost;     /* the median of the runs' own, or NAN */
    double shares[COST_PARTS]; /* the mean of the runs' own */
};

struct row {
    const struct table *table;
    const struct group *group;
    const struct side *side;
    const struct cell *cell;

    double throughput;         /* that is compared */
    struct sample sample;      /* of the runs' figures, or the capacity that they give together */
    struct interval ci95;      /* of their mean; 0 with fewer than two runs */
    bool is_precise;           /* that mean is known within 5% */
    double measures[MEASURES]; /* with latencies in nanoseconds; NAN where not known */

    size_t comparison_count; /* 0 unless it has a baseline, and both have two runs */
    struct comparison comparisons[MAX_BASELINES];
};

struct table {
    const struct group *group;
    size_t count;
    struct row *rows;
    bool is_paced; /* by the load itself, and not by the disk or the CPUs */
    enum yardstick yardstick;
};

struct analysis {
    const struct experiment *experiment;
    const struct plan *plan;
    size_t table_count, row_count;
    struct table *tables; /* in the order of the plan's groups */
    struct row *rows;     /* of all tables */

    size_t comparison_count;
    size_t cost_count; /* of those that are not overheads, which come first */
    struct comparison **comparisons;
};

/* Analyses the runs so far. The memory is the experiment's. */
int analysis_make(struct analysis *analysis, const struct experiment *experiment,
                  struct error *error);

/* Does that again, after further runs. */
void analysis_renew(struct analysis *analysis);

/* Renews only the rows and costs of one table, which is much quicker. */
void table_renew(struct table *table, const struct plan *plan);

/* What one row loses against another of its table, by that table's yardstick. */
struct paired_cost judged_between(const struct row *row, const struct row *baseline,
                                  const struct plan *plan, double significance);

static inline const struct table *first_table_on(const struct analysis *analysis,
                                                 const struct target *target)
{
    return &analysis->tables[first_group_on(analysis->plan, target) - analysis->plan->groups];
}

/* NULL if the table has no such side. */
static inline const struct row *row_named(const struct table *table, const char *name)
{
    const struct side *side = side_named(table->group, name);

    return side ? &table->rows[side - table->group->sides] : NULL;
}

/* Whether the row's cost is that of a mount or a loop device, with no encryption. */
static inline bool is_overhead(const struct row *row)
{
    return row->side->role == SIDE_MOUNT || row->side->role == SIDE_IMAGE;
}

static inline enum exposure exposure_of(const struct comparison *comparison)
{
    return exposure_between(comparison->judged.ci95.low, comparison->judged.ci95.high);
}

/* Whether its figures say nothing of what the side would cost a load that the disk can carry. */
static inline bool misses_the_cost(const struct comparison *comparison)
{
    return comparison->blind_spot == BLIND_SPOT_OWN_PACE ||
           comparison->blind_spot == BLIND_SPOT_OVERLOAD;
}

/* In nanoseconds, for a row whose yardstick is a latency. */
static inline double judged_latency_of(const struct row *row)
{
    return row->measures[row->table->yardstick == BY_P99 ? MEASURE_P99 : MEASURE_P50];
}

static inline bool is_hidden(const struct comparison *comparison)
{
    return !comparison->doubt && !misses_the_cost(comparison) &&
           exposure_of(comparison) == CRYPTO_HIDDEN;
}

/* On how many separate sets of files the side has run. */
static inline size_t layouts_of(const struct row *row)
{
    return row->side->works_in_place ? 1 : row->cell->run_count;
}
