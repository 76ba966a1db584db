/* The last one to two minutes, for a verdict that follows the load. Thread-safe. */
#pragma once

#include "prof/snapshot.h"

#define RECENT_STEP_S 60

/* NULL without memory. */
struct recent *recent_new(void);
void recent_free(struct recent *recent);

/* Call every few seconds, with snapshots in order. */
void recent_add(struct recent *recent, const struct prof_snapshot *snapshot);

/* Takes what is older out of a new snapshot. */
void recent_narrow(struct recent *recent, struct prof_snapshot *snapshot);
