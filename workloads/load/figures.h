/* The numbers that a command prints, each found by a regular expression of the user's. */
#pragma once

#include "base/text.h"
#include "workloads/pool.h"

#define MAX_FIGURES 8

/* Under this name, a command reports its own 99th percentile of latency. */
#define P99_FIGURE "p99_ms"

/* A throughput has to be more than this. */
#define MIN_FIGURE 1e-12

/* The word that followed a number, such as "MB/s". */
struct unit_word {
    bool is_known;
    char text[16];
};

struct figure_pattern {
    const char *expression;
    void *code;
    struct unit_word *unit; /* of its first match */
};

/* All zero looks for nothing. */
struct figure_patterns {
    struct figure_pattern score; /* the command's throughput; its code may be NULL */
    size_t count;
    struct figure_pattern others[MAX_FIGURES];
};

/* Takes Perl's syntax, and wants a group. The expression must outlive the pattern. */
int figure_compile(struct figure_pattern *pattern, const char *expression, struct pool *pool,
                   struct error *error);

/*
 * Yields the first group of the last match, which has to be a number that is not negative. It fails
 * if that may be only a part of a number, as in "1,200", or may be in another unit than before.
 */
int figure_find(const struct figure_pattern *pattern, struct text output, double *number,
                struct error *error);
