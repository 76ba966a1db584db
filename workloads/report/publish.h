/* The forms of analysed results. */
#pragma once

#include "workloads/experiment/results.h"

results_writer report_write_summary, report_write_csv, report_write_markdown;

/* A part of the forms for a terminal: the ratios besides throughput, after an empty line. */
void report_print_measures(const struct experiment *experiment, FILE *out);

/* For the plans of measfs cost and of measfs compare, straight after they were played. */
results_writer report_write_costs, report_write_sides;

/* For any plan with schemes. */
results_writer report_write_choice;

/* Without gnuplot, the page says so in the place of each chart. */
results_writer report_write_html;

/* Writes every chart into `dir_fd` as SVG and PDF. Returns how many, or a negative errno. */
int report_export_charts(const struct experiment *experiment, int dir_fd);

bool report_can_draw(void);
