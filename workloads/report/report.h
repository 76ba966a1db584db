/* An analysis as people read it. The three forms print the same document. */
#pragma once

#include "workloads/results/results.h"

results_writer report_write_text, report_write_markdown, report_write_html;

/* Writes every chart into `dir_fd` as SVG and PDF. Returns how many, or a negative errno. */
int report_export_charts(const struct analysis *analysis, int dir_fd);
