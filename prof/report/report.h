/* The forms of the statistics and the verdict. Those that write return 0 or a negative errno. */
#pragma once

#include "prof/verdict/verdict.h"

#include <stdio.h>

int prof_write_text(const struct prof_snapshot *snapshot, FILE *out);
int prof_write_json(const struct prof_snapshot *snapshot, FILE *out);

/* The verdict and the operations by layer, without the set-up and the histograms. */
int prof_write_summary(const struct prof_snapshot *snapshot, FILE *out);

/* `totals` must not be affected by resets. */
int prof_write_metrics(const struct prof_snapshot *totals, const struct verdict *recent, FILE *out);

/* Wraps a paragraph to 100 columns, with `label` in a margin of `indent` of them. */
void print_wrapped(FILE *out, const char *label, int indent, const char *format, ...)
    PRINTF_LIKE(4);

/* "HIDDEN, 1% (0-3%)", or what stands for that. */
struct phrase {
    char text[96];
};

struct phrase cost_phrase(const struct finding *finding);

/* A whole number, never rounded across a threshold. */
double cost_percent(const struct finding *finding);

/* As stats.json has them. */
const char *exposure_name(enum exposure crypto);
const char *bottleneck_name(const struct finding *finding);
const char *transport_name(const struct prof_snapshot *snapshot);

/* Whether its cost means nothing. */
bool finding_lacks_data(const struct finding *finding);

/* The verdict in sentences. `model` names the modelled device, or is NULL. */
void print_verdict(const struct verdict *verdict, const char *model, FILE *out);

/* These give NULL without memory. */
json_t *verdict_json(const struct verdict *verdict);
json_t *parts_json(const double shares[COST_PARTS], double cost);
json_t *device_json(const struct prof_setup *setup);
json_t *counts_json(const uint64_t *counts, size_t count);
json_t *sub_buckets_json(const struct histogram *histogram);
json_t *layers_json(const uint64_t ns[PROF_LAYERS]);

/* Writes one line and frees `root`, which may be NULL for want of memory. */
int write_json(json_t *root, FILE *out);
