/* What a result covers: what was not measured, and where and when the rest was. */
#pragma once

#include "workloads/report/document.h"

void add_not_measured(struct document *document, const struct analysis *analysis);

/* The machine and the date, as in "db1 (Linux 6.12, 8 cores), 2026-03-01 09:30 UTC". */
struct words host_words(const struct experiment *experiment);

/* What the plan's home lies on, as in "ext4 on sda (disk)". Empty if that is not known. */
struct words disk_words(const struct experiment *experiment);

/* A sentence of those two. */
void add_origin(struct document *document, const struct analysis *analysis);
