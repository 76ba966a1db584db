#pragma once

#include "cli/command.h"
#include "workloads/bench/experiment.h"

/* Writes results.csv and report.html, and prints the results. Returns an exit status. */
int publish_results(const struct experiment *experiment, const char *directory, int dir_fd,
                    bool as_json);
