/* The forms of the statistics and the verdict. Those that write return 0 or a negative errno. */
#pragma once

#include "prof/below/split.h"
#include "prof/verdict/verdict.h"

#include <stdio.h>

/* .measfs/stats, which fits the screen under any load, and .measfs/stats.full. */
#define SCREEN_LINES   60
#define SCREEN_COLUMNS 80

int prof_write_screen(const struct prof_snapshot *snapshot, FILE *out);
int prof_write_full(const struct prof_snapshot *snapshot, FILE *out);

/* The members of `more`, which may be NULL, are added. */
int prof_write_json(const struct prof_snapshot *snapshot, json_t *more, FILE *out);

/* `totals` must not be affected by resets. The estimates are of the last minute or two. */
int prof_write_metrics(const struct prof_snapshot *totals, const struct verdict *verdict,
                       const struct backing_split *split, FILE *out);

#define WRAPPED_COLUMNS 100

/* Both wrap a paragraph, with `label` in a margin of `indent` columns. */
void print_wrapped_within(FILE *out, int columns, const char *label, int indent, const char *text);
void print_wrapped(FILE *out, const char *label, int indent, const char *format, ...)
    PRINTF_LIKE(4);

/* A field of the set-up has its label in the margin. */
#define PRINT_FIELD(out, label, ...) print_wrapped(out, label, 11, __VA_ARGS__)

/* The same within SCREEN_COLUMNS, and under the label's own width. */
void print_on_screen(FILE *out, const char *label, const char *format, ...) PRINTF_LIKE(3);

/* The stack, the backing layer's parts, the bytes written and the devices' tables. */
void print_below(const struct prof_snapshot *snapshot, FILE *out);

/* Such as "in the block queue". */
const char *backing_part_words(const struct below *below, const struct backing_split *split,
                               enum backing_part part);

/* An operation's requests by their time in each layer, with all detail. */
void print_full_histograms(const char *name, const struct prof_op_stats *op, FILE *out);

/* The same within SCREEN_COLUMNS and `lines`, of which there are at least 2. */
void print_brief_histograms(const char *name, const struct prof_op_stats *op, size_t lines,
                            FILE *out);

struct phrase {
    char text[128];
};

/* "is hidden", for example. Its subject is a cost, and never the encryption. */
const char *exposure_words(enum exposure crypto);

/* ", mostly for the cipher's work", or nothing if there are no shares. */
struct phrase reason_phrase(const double shares[COST_PARTS]);

/* "23% (16 to 31)". The ends are rounded outwards. */
struct phrase measured_phrase(double cost, double low, double high);

/* The same in whole points, or what stands for that. */
struct phrase estimate_phrase(const struct finding *finding);

/* "encryption's cost is hidden: an estimated 1% (0 to 4)", or what stands for that. */
struct phrase cost_phrase(const struct finding *finding);

/* A whole number, never rounded across a threshold. */
double cost_percent(const struct finding *finding);

/* As stats.json has them. */
const char *exposure_name(enum exposure crypto);
const char *bottleneck_name(const struct finding *finding);
const char *transport_name(const struct prof_snapshot *snapshot);

/* Whether its cost means nothing. */
bool finding_lacks_data(const struct finding *finding);

/* An estimate in sentences. `model` names the modelled device, or is NULL. */
void print_verdict(const struct verdict *verdict, const char *model, FILE *out);

/* What encryption costs, by the best evidence there is, and what to do next. */
void print_answer(const struct prof_snapshot *snapshot, FILE *out);

/* These give NULL without memory. */
json_t *verdict_json(const struct verdict *verdict);
json_t *parts_json(const double shares[COST_PARTS], double cost);
json_t *device_json(const struct prof_setup *setup);
json_t *counts_json(const uint64_t *counts, size_t count);
json_t *sub_buckets_json(const struct histogram *histogram);
json_t *histogram_json(const struct histogram *histogram);
json_t *layers_json(const uint64_t ns[PROF_LAYERS]);
json_t *below_json(const struct prof_snapshot *snapshot);
json_t *stack_json(const struct stack *stack, const struct device_counts *counts /* or NULL */);

/* Returns the sum of the counts, or -1 unless `array` is `size` of them. */
int64_t counts_from_json(const json_t *array, uint64_t *counts, size_t size);

/* False unless the buckets add up to the count. */
bool histogram_from_json(struct histogram *histogram, const json_t *object);

/* What is missing or wrong only makes percentiles coarser. */
void sub_buckets_from_json(struct histogram *histogram, const json_t *object);

/* What is missing or wrong reads as unknown, or as 0. */
void below_from_json(struct below *below, const json_t *object);

/* Writes one line and frees `root`, which may be NULL for want of memory. */
int write_json(json_t *root, FILE *out);
