/* How long an experiment will take, said before the user has waited for it. */
#pragma once

#include "base/units.h"
#include "workloads/experiment/campaign.h"

#include <stdio.h>

struct estimate {
    size_t runs; /* of single cells */
    double seconds;
    bool lacks_turns; /* some of them run a command or job that has yet to show how long it takes */
};

/* What is left of the fewest runs, or with `at_most` of the most. `headways` may be NULL. */
struct estimate work_left(const struct experiment *experiment, const struct headway *headways,
                          bool at_most);

/* Says how many cells and runs there are, and how long those will take. */
void print_estimate(const struct experiment *experiment, FILE *out);

/* Tells the user if the whole will take long, and much longer than they have been told. */
void announce_length(struct campaign *campaign);

/* With fewer digits than format_ns() gives, and longer units. */
struct quantity format_roughly(double seconds);
