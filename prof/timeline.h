/* The recent past in intervals, as differences between snapshots. Thread-safe. */
#pragma once

#include "prof/snapshot.h"

#include <stdio.h>

#define TIMELINE_INTERVAL_MS 1000
#define TIMELINE_INTERVALS   300

struct timeline;

/* NULL without memory. */
struct timeline *timeline_new(void);
void timeline_free(struct timeline *timeline);

/* Ends an interval. A snapshot from after a reset starts the timeline afresh. */
void timeline_add(struct timeline *timeline, const struct prof_snapshot *snapshot);

/* Includes the unfinished interval that ends with `now`. Returns 0 or a negative errno. */
int timeline_write_json(struct timeline *timeline, const struct prof_snapshot *now, FILE *out);
