/*
 * Saved results from several hosts or dates, and which of their figures differ by more than the
 * noise within each. Their runs took no turns with each other, so they are independent samples.
 */
#pragma once

#include "workloads/analysis/analysis.h"

#define MAX_COLLECTED 8

enum aspect {
    ASPECT_COST,       /* by the table's yardstick */
    ASPECT_THROUGHPUT, /* or capacity; not for a load that sets its own pace */
    ASPECT_LATENCY,    /* for such a load */
    ASPECTS,
};

static inline const char *aspect_name(enum aspect aspect)
{
    static const char *const names[ASPECTS] = {"cost", "throughput", "latency"};

    return names[aspect];
}

/* One side of one workload, in each of the results that have it with the same parameters. */
struct match {
    const struct row *first;
    const struct row *rows[MAX_COLLECTED]; /* NULL where a result lacks it */
    bool begins_load;                      /* it is the first side of its workload */
};

struct collection {
    /* The caller sets these, and the rest to zero. */
    size_t count;
    const char *names[MAX_COLLECTED];
    struct analysis analyses[MAX_COLLECTED];

    size_t match_count;
    struct match *matches; /* those of one workload follow each other */
    size_t tests[ASPECTS]; /* the pairs of figures that can be compared */
};

int collection_match(struct collection *collection, struct pool *pool, struct error *error);

size_t first_result_of(const struct match *match);
size_t count_results_of(const struct match *match);

/*
 * The chance that noise alone gives such a difference in any of the collection's tests of that
 * aspect, by Bonferroni's bound. NAN if the two results cannot be compared in that.
 */
double difference_p(const struct collection *collection, const struct match *match, size_t a,
                    size_t b, enum aspect aspect);

static inline bool really_differ(const struct collection *collection, const struct match *match,
                                 size_t a, size_t b, enum aspect aspect)
{
    return difference_p(collection, match, a, b, aspect) < SIGNIFICANCE;
}
