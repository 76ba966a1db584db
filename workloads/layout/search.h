/*
 * Chooses the rates at which a side is probed for its capacity. It first brackets the capacity in
 * large steps, which are not kept. It then stays near it, going up after a probe that met the
 * objective and down after one that did not.
 */
#pragma once

#include "workloads/layout/turn.h"
#include "workloads/stats/capacity.h"

/* Of one side on one layout. */
#define MAX_PROBES 32

/* The first rate for a load of which nothing is known. */
#define BLIND_START_RATE 100

/* All zero before a side's first layout. Rates are counted in the steps of stats/capacity.h. */
struct rate_search {
    int step, lowest_step;
    int stride;               /* while bracketing; 0 once that is over */
    bool has_met, has_missed; /* while bracketing */
    bool has_upper_bound;     /* a probe has missed since then */
    unsigned met_in_a_row;
    unsigned probes;      /* since the bracketing */
    bool scores_its_rate; /* a command's score has been seen to follow the rate */
    bool has_tested_score;
};

/* `most_rate` is what the load does when it does not wait for arrivals, or 0 if that is unknown. */
void search_begin(struct rate_search *search, const struct job *job, double most_rate);

uint64_t search_next_rate(const struct rate_search *search);

/* One turn at the rate that the search asked for. */
struct probe_record {
    struct turn_record turn;
    struct histogram latency; /* of its operations */

    /* The search fills these. */
    bool is_survey; /* far below the capacity, to show how latency grows on the way there */
    struct probe probe;
};

/* Moves on to the next rate. Fails if the highest rate of all met the objective. */
int search_note(struct rate_search *search, const struct job *job, struct probe_record *record,
                struct error *error);

/* What a side did while its capacity was searched for. Its tally has only some of those turns. */
struct probing {
    size_t count;
    struct probe probes[MAX_PROBES];
    double work;              /* in all of them, as in struct effort */
    bool has_met;             /* the objective, in the turns that the tally has */
    struct histogram latency; /* of the same turns */
};

/*
 * The tally gets the turns near the capacity that met the objective, so that it shows what the
 * load takes there. Until there is such a turn, it gets the others.
 */
void probing_add(struct probing *probing, struct tally *tally, const struct probe_record *record);
