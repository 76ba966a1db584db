#include "workloads/trace/schedule.h"

#include <stdlib.h>
#include <sys/param.h>

/* Sets `*is_new` if the thread has had no stream, or has lost it. */
static unsigned stream_for(struct schedule *schedule, uint32_t thread, bool *is_new)
{
    unsigned idlest = 0;

    *is_new = false;
    for (unsigned i = 0; i < schedule->stream_count; i++) {
        if (schedule->streams[i].thread == thread)
            return i;
        idlest = schedule->streams[i].last < schedule->streams[idlest].last ? i : idlest;
    }
    *is_new = true;
    return schedule->stream_count < MAX_STREAMS ? schedule->stream_count++ : idlest;
}

static uint64_t end_of(const struct operation *operation)
{
    return operation->at_us + operation->took_us;
}

/* A stream keeps its order, so only the latest step in each has to be waited for. */
static void find_waits(struct schedule *schedule, struct step *step)
{
    const struct signature *signature = &schedule->signatures[schedule->count % KEPT_STEPS];
    const uint64_t reach = MIN(schedule->count, WINDOW);
    size_t at = schedule->count % KEPT_STEPS;
    uint64_t unsettled = 0;

    for (unsigned i = 0; i < schedule->stream_count; i++)
        if (i != step->stream && schedule->count - schedule->streams[i].last <= reach)
            unsettled |= UINT64_C(1) << i;
    for (unsigned back = 1; unsettled && back <= reach; back++) {
        at = (at ? at : KEPT_STEPS) - 1;
        if (may_be_related(signature, &schedule->signatures[at]) &&
            unsettled >> schedule->stream_of[at] & 1U &&
            must_follow(&step->operation, &schedule->steps[at].operation)) {
            unsettled &= ~(UINT64_C(1) << schedule->stream_of[at]);
            step->waits[step->wait_count++] = (uint16_t)back;
        }
    }
}

/*
 * The cause is whichever ended last of the steps that this one waits for. A thread's first step is
 * taken to follow from the line before it, as a compiler starts when the one before has ended.
 */
static void find_cause(const struct schedule *schedule, struct step *step, bool is_new)
{
    uint64_t ended_us = is_new ? step->operation.at_us : schedule->streams[step->stream].ended_us;

    if (is_new && schedule->count) {
        step->cause = 1;
        step->waits[step->wait_count++] = 1;
        ended_us = end_of(&schedule_step(schedule, schedule->count - 1)->operation);
    }
    for (unsigned i = 0; i < step->wait_count; i++) {
        const struct step *awaited = schedule_step(schedule, schedule->count - step->waits[i]);

        if (end_of(&awaited->operation) > ended_us) {
            ended_us = end_of(&awaited->operation);
            step->cause = step->waits[i];
        }
    }
    step->pause_us = step->operation.at_us - MIN(step->operation.at_us, ended_us);
}

bool schedule_add(struct schedule *schedule, const struct trace_event *event)
{
    const size_t at = schedule->count % KEPT_STEPS;
    struct step *step = &schedule->steps[at];
    bool is_new;

    free(step->operation.path);
    *step = (struct step){.line = event->line};
    if (!operation_from_event(&step->operation, event))
        return false;
    step->stream = stream_for(schedule, event->thread, &is_new);
    schedule->stream_of[at] = (uint8_t)step->stream;
    schedule->signatures[at] = signature_of(&step->operation);
    find_waits(schedule, step);
    if (schedule->follows_causes)
        find_cause(schedule, step, is_new);
    schedule->streams[step->stream].thread = event->thread;
    schedule->streams[step->stream].last = schedule->count++;
    schedule->streams[step->stream].ended_us = end_of(&step->operation);
    return true;
}

void schedule_release(struct schedule *schedule)
{
    for (size_t i = 0; i < KEPT_STEPS; i++)
        free(schedule->steps[i].operation.path);
}
