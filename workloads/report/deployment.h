/* The commands that put the cheapest scheme into service where it was measured. */
#pragma once

#include "workloads/report/document.h"

/* To be freed. NULL unless a scheme was chosen for a real disk. */
char *deployment_commands(const struct analysis *analysis);

/* Adds a heading, any warning, and those commands. */
void add_deployment(struct document *document, const struct analysis *analysis);
