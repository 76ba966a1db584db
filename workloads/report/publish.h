/* The forms of analysed results. Those that write return 0 or a negative errno. */
#pragma once

#include "workloads/bench/results.h"

int report_write_summary(const json_t *results, FILE *out);
int report_write_csv(const json_t *results, FILE *out);

/* Without gnuplot, the page says so in the place of each chart. */
int report_write_html(const json_t *results, FILE *out);

/* Writes every chart into `dir_fd` as SVG and PDF. Returns how many, or a negative errno. */
int report_export_charts(const json_t *results, int dir_fd);

bool report_can_draw(void);
