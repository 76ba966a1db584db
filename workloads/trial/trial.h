/* Conducts a live trial on a mount, and compares its two kinds of slice. */
#pragma once

#include "fs/client/watch.h"
#include "workloads/stats/pairs.h"

/* Requests a second, in the slices that did not rehearse encryption and in those that did. */
struct live_rates {
    double plain;
    double encrypted;
    struct paired_cost paired;
};

struct live_result {
    size_t pairs; /* of slices */
    double slice_s;
    struct live_rates throughput; /* in requests, without the modelled part */
    struct live_rates pace;       /* requests for each second that the daemon spends on them */
    double part_s[COST_PARTS];
    double modelled_cost; /* of the bytes that the format would add, which a trial does not move */
};

/* With `seconds` of 0 the stopping rule decides. Returns 0 or a negative errno. */
int live_trial(struct watch *watch, const char *cipher, double seconds, struct live_result *result,
               struct error *error);

/* Has the mount's statistics lead with that result. Returns 0 or a negative errno. */
int live_trial_publish(const struct watch *watch, const struct trial_outcome *outcome,
                       struct error *error);
