/* What a comparison says besides the cost in throughput. For analysis.c. */
#pragma once

#include "workloads/experiment/experiment.h"

/* Fills the ratios that the runs allow. The comparison's runs must be pairs. */
void compare_measures(struct comparison *comparison);

/* Sets `work` and `doubt`, for paired runs of a command that only the clock has judged. */
void compare_work(struct comparison *comparison, bool are_two_commands);

/* Sets the doubt if the side was served from a cache that its baseline bypassed. */
void compare_caches(struct comparison *comparison);
