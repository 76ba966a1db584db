/* How far a report's device models can be trusted. */
#pragma once

#include "workloads/report/document.h"

/* Says where a model was not what got measured, or took much of the machine itself. */
void add_model_notes(struct document *document, const struct analysis *analysis);

/* For a page: what the unencrypted side reached on each model that schemes were put on. */
void add_model_details(struct document *document, const struct analysis *analysis);
