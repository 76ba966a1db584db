/*
 * Gives each event of a trace a stream, and finds what it has to wait for. It looks back over a
 * window of events, so whoever plays them must have ended all that lie further back.
 */
#pragma once

#include "workloads/trace/order.h"
#include "workloads/trace/replay.h"

#define WINDOW 1024

/* Each step in a window can still refer to one a whole window before it. */
#define KEPT_STEPS (2 * WINDOW + 2)

struct step {
    struct operation operation;
    uint64_t line;
    unsigned stream;

    /* Steps are numbered from 0. These lie so many before this one, in other streams. */
    unsigned wait_count;
    uint16_t waits[MAX_STREAMS];

    /* In the trace it began `pause_us` after this one ended; 0 for the last in its own stream. */
    uint16_t cause;
    uint64_t pause_us;
};

/* All zero is empty. */
struct schedule {
    bool follows_causes; /* so that a step also waits for its cause */
    uint64_t count;
    unsigned stream_count;
    struct {
        uint32_t thread;
        uint64_t last; /* its latest step */
        uint64_t ended_us;
    } streams[MAX_STREAMS];
    uint8_t stream_of[KEPT_STEPS]; /* these two are searched, so they lie apart from the steps */
    struct signature signatures[KEPT_STEPS];
    struct step steps[KEPT_STEPS];
};

/* Makes the step with the number `count`. False without memory. */
bool schedule_add(struct schedule *schedule, const struct trace_event *event);

void schedule_release(struct schedule *schedule);

static inline const struct step *schedule_step(const struct schedule *schedule, uint64_t number)
{
    return &schedule->steps[number % KEPT_STEPS];
}
