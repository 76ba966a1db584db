/* Conducts a live trial on a mount, and compares its two kinds of slice. */
#pragma once

#include "cli/common/answers.h"
#include "cli/common/watch.h"

struct live_result {
    struct answer throughput; /* in requests, without the modelled part */
    struct answer pace;       /* requests for each second that the daemon spends on them */
    double part_s[COST_PARTS];
    double modelled_cost; /* of the bytes that the format would add, which a trial does not move */
};

/* With `seconds` of 0 the stopping rule decides. Returns 0 or a negative errno. */
int live_trial(struct watch *watch, const char *cipher, double seconds, struct live_result *result,
               struct error *error);
