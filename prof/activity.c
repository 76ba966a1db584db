#include "prof/activity.h"

#include "base/text.h"
#include "prof/histogram.h"

#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>

/* A look at a reader takes about 5 us. */
#define READER_PERIOD_NS (2 * NS_PER_MS)

static uint64_t exchange(_Atomic uint64_t *word, uint64_t value)
{
    return atomic_exchange_explicit(word, value, memory_order_relaxed);
}

/* Not atomic as a whole, which is cheaper: a lost update only misjudges one request. */
static uint64_t replace(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t old = atomic_load_explicit(word, memory_order_relaxed);

    atomic_store_explicit(word, value, memory_order_relaxed);
    return old;
}

static bool follows_idleness(const struct prof_span *span, uint64_t previous)
{
    return previous == 0 || (span->started > previous &&
                             prof_ticks_to_ns(span->started - previous) > ACTIVITY_IDLE_NS);
}

/* The wall time that this request adds to a series whose last reply was at `previous`. */
static uint64_t added_ns(const struct prof_span *span, uint64_t previous, uint64_t now)
{
    uint64_t since = follows_idleness(span, previous) ? span->started : previous;

    return now > since ? prof_ticks_to_ns(now - since) : 0;
}

static void note_mount(struct activity *activity, struct prof_span *span, uint64_t now)
{
    const uint64_t previous = exchange(&activity->replied_at, now);
    const uint64_t gap_ns = previous && follows_idleness(span, previous)
                                ? prof_ticks_to_ns(span->started - previous)
                                : 0;

    span->tallies[TALLY_ACTIVE_NS] = added_ns(span, previous, now);
    span->tallies[TALLY_PAUSES] = gap_ns && gap_ns < ACTIVITY_PAUSE_NS;
    span->tallies[TALLY_PAUSED_NS] = span->tallies[TALLY_PAUSES] * gap_ns;
}

static uint64_t last_reply(struct activity_slot *slot, uint64_t key, uint64_t now)
{
    uint64_t previous = exchange(&slot->replied_at, now);

    return replace(&slot->key, key) == key ? previous : 0;
}

static void note_file(struct activity *activity, struct prof_span *span, uint64_t now)
{
    const struct prof_request *request = &span->request;
    struct activity_slot *slot =
        &activity->files[(request->node * UINT64_C(0x9e3779b97f4a7c15) >> 32) % ACTIVITY_SLOTS];
    uint64_t previous = last_reply(slot, request->node, now);

    span->tallies[TALLY_FILE_NS] = added_ns(span, previous, now);
    if (request->size) {
        /* Read-ahead is served a little out of order. */
        uint64_t slack = UINT64_C(2) * request->size;
        uint64_t expected = replace(&slot->detail, request->offset + request->size);

        span->tallies[TALLY_SEQUENTIAL] =
            previous && request->offset + slack >= expected && request->offset <= expected + slack;
    }
}

/*
 * Many kernels send the release of a closed file in no process's name. The time between two of
 * those must not pass for the work of one more caller.
 */
static bool has_no_caller(const struct prof_request *request)
{
    return request->pid == 0 && !request->is_awaited && prof_flow_of(request->op) == FLOW_OTHER;
}

static struct pace note_caller(struct activity *activity, struct prof_span *span, uint64_t now)
{
    const struct prof_request *request = &span->request;
    const uint64_t kind = request->op * HISTOGRAM_BUCKETS + histogram_bucket(request->size);
    struct activity_slot *caller = &activity->callers[request->pid % ACTIVITY_SLOTS];
    const uint64_t previous = last_reply(caller, request->pid, now);
    struct pace pace = {.is_repeat = replace(&caller->detail, kind) == kind};

    span->tallies[TALLY_CALLER_NS] = added_ns(span, previous, now);
    if (previous && span->received > previous)
        pace.gap_ns = prof_ticks_to_ns(span->received - previous);
    return pace;
}

struct pace activity_note(struct activity *activity, struct prof_span *span, uint64_t now)
{
    const enum prof_flow flow = prof_flow_of(span->request.op);

    note_mount(activity, span, now);
    span->tallies[TALLY_FLOW_ACTIVE_NS] =
        added_ns(span, exchange(&activity->flow_replied_at[flow], now), now);
    if (flow != FLOW_OTHER)
        note_file(activity, span, now);
    return has_no_caller(&span->request) ? (struct pace){0} : note_caller(activity, span, now);
}

/* 0 if the thread has ended or is hidden. The file takes no lock that the thread could hold. */
static uint64_t cpu_ns_of(uint32_t thread)
{
    char path[32], text[64] = "";

    snprintf(path, sizeof(path), "/proc/%u/schedstat", thread);
    read_path_to_end(path, text, sizeof(text) - 1);
    return strtoull(text, NULL, 10);
}

void activity_watch_reader(struct activity *activity, struct prof_span *span)
{
    const struct prof_request *request = &span->request;
    struct activity_slot *slot = &activity->readers[request->pid % ACTIVITY_SLOTS];
    uint64_t previous, now, cpu_ns, earlier_cpu_ns;

    if (request->op != FUSE_READ || request->is_awaited)
        return;
    previous = slot->replied_at;
    now = prof_ticks();
    if (now < previous || prof_ticks_to_ns(now - previous) < READER_PERIOD_NS ||
        !atomic_compare_exchange_strong(&slot->replied_at, &previous, now))
        return;
    cpu_ns = cpu_ns_of(request->pid);
    earlier_cpu_ns = replace(&slot->detail, cpu_ns);
    if (replace(&slot->key, request->pid) != request->pid || follows_idleness(span, previous))
        return;
    span->tallies[TALLY_READER_NS] = prof_ticks_to_ns(now - previous);
    span->tallies[TALLY_READER_CPU_NS] =
        earlier_cpu_ns && cpu_ns > earlier_cpu_ns ? cpu_ns - earlier_cpu_ns : 0;
}

void activity_reset(struct activity *activity)
{
    activity->replied_at = 0;
    for (size_t i = 0; i < PROF_FLOWS; i++)
        activity->flow_replied_at[i] = 0;
    for (size_t i = 0; i < ACTIVITY_SLOTS; i++)
        activity->callers[i].replied_at = activity->files[i].replied_at =
            activity->readers[i].replied_at = 0;
}
