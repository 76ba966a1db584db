/* The forms of analysed results. Those that write return 0 or a negative errno. */
#pragma once

#include "workloads/bench/results.h"

int report_write_summary(const struct experiment *experiment, FILE *out);
int report_write_csv(const struct experiment *experiment, FILE *out);

/* Without gnuplot, the page says so in the place of each chart. */
int report_write_html(const struct experiment *experiment, FILE *out);

/* Writes every chart into `dir_fd` as SVG and PDF. Returns how many, or a negative errno. */
int report_export_charts(const struct experiment *experiment, int dir_fd);

bool report_can_draw(void);
