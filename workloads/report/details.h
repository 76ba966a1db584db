/* What a page has below the answer: the schemes, further figures, each workload, and the method. */
#pragma once

#include "workloads/report/document.h"

void add_details(struct document *document, const struct analysis *analysis);
