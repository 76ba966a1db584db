/* The main figures of a report: each side's throughput, loss, latency and CPU time. */
#pragma once

#include "workloads/report/document.h"

/* Adds a grid for each table, in which a side stands indented under its baseline. */
void add_figures(struct document *document, const struct analysis *analysis);
