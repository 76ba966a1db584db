/* How much load the sides can carry, and how much CPU they need for it. */
#pragma once

#include "workloads/report/document.h"

/* Sentences for the end of the answer. Empty where there is nothing to say. */
struct words capacity_words(const struct analysis *analysis);
struct words cpu_need_words(const struct analysis *analysis);

/* Says which sides fell behind their rate, and where a p99 rests on too few operations. */
void add_latency_notes(struct document *document, const struct analysis *analysis);
