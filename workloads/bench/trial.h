/* One run of one cell: on new files, on a fresh mount, in the cell's cache state. */
#pragma once

#include "workloads/bench/results.h"

#include <stdint.h>

/* Adds the run to the cell. Returns 0, or a negative errno with the cause in the complaint. */
int trial_run(json_t *cell, const json_t *plan, uint64_t seed, const struct complaint *complaint);
