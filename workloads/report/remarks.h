/* What a report says in whole sentences, whatever its form. */
#pragma once

#include "workloads/bench/experiment.h"

#include <stdio.h>

typedef void remark_writer(FILE *out, const char *text);

/* One for each comparison, encryption's first. */
void each_finding(const struct experiment *experiment, remark_writer *say, FILE *out);

/* What a reader must know before trusting the figures. */
void each_caveat(const struct experiment *experiment, remark_writer *say, FILE *out);
