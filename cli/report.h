#pragma once

#include "cli/command.h"

#include <jansson.h>

/*
 * Writes results.csv and report.html into `directory`, and prints the results. Returns an exit
 * status.
 */
int publish_results(const json_t *results, const char *directory, int dir_fd, bool as_json);
