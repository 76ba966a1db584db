/* What happens under the source while a mount is profiled. The meter is thread-safe. */
#pragma once

#include "prof/below/block.h"
#include "prof/below/counters.h"

struct below {
    struct stack stack;
    struct below_counters counters;
    bool is_traced; /* by the block tracepoints; else `traffic` is empty */
    char note[128]; /* why not */
    struct block_traffic traffic[BLOCK_OWNERS];
};

/* Leaves what happened after `earlier`, which is of the same mount. */
void below_subtract(struct below *below, const struct below *earlier);

struct below_meter;

/* Finds the stack under `directory`, so call it before a mount covers that. NULL without memory. */
struct below_meter *below_meter_new(const char *directory, bool enabled);
void below_meter_free(struct below_meter *meter);

/* Starts the block tracepoints or, if `refusal` is not NULL, notes that as the reason not to. */
void below_meter_trace(struct below_meter *meter, const char *refusal);

void below_meter_enable(struct below_meter *meter, bool enabled);
void below_meter_reset(struct below_meter *meter);

/* What happened since the last reset, while the meter was enabled. */
void below_meter_read(struct below_meter *meter, struct below *below);
