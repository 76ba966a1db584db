/* The part of the page that is about a choice between schemes. */
#pragma once

#include "workloads/report/canvas.h"

/* Its chart, as a table of one. */
extern const struct chart choice_charts[];

/* The costs as a table, and what each scheme protects. */
void put_choice(const struct experiment *experiment, FILE *out);
