/* What else could change a reader's decision. Each note is made once, and names its workloads. */
#pragma once

#include "workloads/report/document.h"

void add_notes(struct document *document, const struct analysis *analysis);
