/* An analysis as people read it. The three forms print the same document. */
#pragma once

#include "workloads/report/document.h"
#include "workloads/results/results.h"

results_writer report_write_text, report_write_markdown, report_write_html;

/* Writes every chart into `dir_fd` as SVG and PDF. Returns how many, or a negative errno. */
int report_export_charts(const struct analysis *analysis, int dir_fd);

/* The same two for several results. */
int report_write_collection(document_printer *print, const struct collection *collection,
                            FILE *out);
int report_export_collection(const struct collection *collection, int dir_fd);
