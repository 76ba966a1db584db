/* The document over several saved results. Each is called by a letter, in their order. */
#pragma once

#include "workloads/analysis/collection.h"
#include "workloads/report/document.h"

extern const struct chart collection_chart;

/* Which of their differences are real, in a few sentences. */
struct words collection_answer(const struct collection *collection);

void compose_collection(struct document *document, const struct collection *collection);

static inline struct words letter_of(size_t result)
{
    return words_of("%c", (char)('A' + result));
}
