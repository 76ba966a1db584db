/*
 * A fair comparison can still miss a cost, because something else set the pace. This file tells
 * that from what the CPUs and the disk did during the baseline's turns.
 */
#pragma once

#include "workloads/analysis/analysis.h"

/* For a comparison of paired runs, all of whose table has been compared. */
enum blind_spot blind_spot_of(const struct comparison *comparison);

/* Whether the disk is known to have moved little of what the row's load did. */
bool stayed_in_memory(const struct row *row);

/* Whether a load of the user's waited for neither the CPUs nor the disk for most of its time. */
bool was_mostly_idle(const struct row *row);

/* Whether the load was given a rate, and fell further and further behind that. */
bool fell_behind(const struct row *row);

/* Over all of the row's runs. */
struct effort effort_of(const struct row *row);
