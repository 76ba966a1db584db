/* Times the requests to a source's disks, by the block layer's tracepoints. It takes root. */
#pragma once

#include "prof/below/block_state.h"
#include "prof/below/stack.h"
#include "prof/histogram.h"
#include "prof/kernel/program.h"

/* The requests of one owner. The histograms are estimates: a sample counts for several requests. */
struct block_traffic {
    uint64_t requests;
    uint64_t samples;
    struct histogram stages[BLOCK_STAGES];
};

/* Watches the stack's topmost devices that have a queue. It counts nothing until it is enabled. */
int block_trace_start(const struct stack *stack, struct program **out, struct error *error);

void block_trace_enable(struct program *program, bool enabled);

/* All since the start. */
void block_trace_read(const struct program *program, struct block_traffic traffic[BLOCK_OWNERS]);

void block_traffic_subtract(struct block_traffic traffic[BLOCK_OWNERS],
                            const struct block_traffic earlier[BLOCK_OWNERS]);
