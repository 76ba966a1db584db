/* Runs in the kernel. See block_state.h. */
#include "prof/below/block_state.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* A request whose end was missed must not hold its place for ever. */
#define ABANDON_AFTER_NS 10000000000ULL

#define LEAST_NS (1ULL << BLOCK_FIRST_BUCKET)
#define MOST_NS  ((LEAST_NS << BLOCK_BUCKETS) - 1)

struct block_state state;

int on_make(const struct block_event *event);
int on_issue(const struct block_event *event);
int on_complete(const struct block_event *event);
int on_done(const struct block_event *event);

static __always_inline int is_watched(const struct block_event *event)
{
    for (int i = 0; i < BLOCK_DISKS && state.disks[i]; i++)
        if (state.disks[i] == event->disk)
            return 1;
    return 0;
}

static __always_inline int is_daemon(void)
{
    struct bpf_pidns_info ids;

    return bpf_get_ns_current_pid_tgid(state.namespace_device, state.namespace_inode, &ids,
                                       sizeof(ids)) == 0 &&
           ids.tgid == state.process;
}

static __always_inline struct block_sums *sums_of(__u32 owner)
{
    return owner == BLOCK_OWN ? &state.sums[BLOCK_OWN] : &state.sums[BLOCK_UNATTRIBUTED];
}

static __always_inline int is_free(__u64 phase, const struct block_followed *place, __u64 now)
{
    return phase == BLOCK_FREE ||
           (phase != BLOCK_CLAIMED && place->made_at + ABANDON_AFTER_NS < now);
}

/* For how many requests the next one stands if it is followed. */
static __always_inline __u32 next_weight(__u64 now)
{
    if (state.booked_until > now + BLOCK_BURST_NS)
        return BLOCK_PERIOD;
    for (int i = 0; i < BLOCK_FOLLOWED / 2; i++) {
        if (is_free(state.followed[i].phase, &state.followed[i], now)) {
            state.booked_until =
                (state.booked_until > now ? state.booked_until : now) + BLOCK_SPACING_NS;
            return 1;
        }
    }
    return BLOCK_PERIOD;
}

static __always_inline struct block_followed *claim(__u64 now)
{
    for (int i = 0; i < BLOCK_FOLLOWED; i++) {
        struct block_followed *place = &state.followed[i];
        const __u64 phase = place->phase;

        if (is_free(phase, place, now) &&
            __sync_val_compare_and_swap(&place->phase, phase, BLOCK_CLAIMED) == phase)
            return place;
    }
    return 0;
}

/*
 * Each returns 1, which leaves the event to whoever else is tracing it. The chance of being
 * followed is settled before a request's time is known, so the weighted sums have no bias.
 */
SEC("tracepoint")
int on_make(const struct block_event *event)
{
    struct block_followed *place;
    struct block_sums *sums;
    __u32 owner, weight;
    __u64 now;

    if (!state.enabled || !is_watched(event))
        return 1;
    owner = is_daemon() ? BLOCK_OWN : BLOCK_UNATTRIBUTED;
    sums = sums_of(owner);
    __sync_fetch_and_add(&sums->requests, 1);
    now = bpf_ktime_get_ns();
    weight = next_weight(now);
    if (bpf_get_prandom_u32() % weight)
        return 1;
    place = claim(now);
    if (!place) {
        __sync_fetch_and_add(&sums->unfollowed, weight);
        return 1;
    }
    place->sector = event->sector;
    place->sectors = event->sectors;
    place->disk = event->disk;
    place->owner = owner;
    place->weight = weight + (__u32)__sync_lock_test_and_set(&sums->unfollowed, 0);
    place->made_at = now;
    __sync_lock_test_and_set(&place->phase, BLOCK_QUEUED);
    return 1;
}

/* In the queue a request can be merged into a larger one, and one flush serves all that wait. */
static __always_inline int carries(const struct block_event *event,
                                   const struct block_followed *request)
{
    if (request->disk != event->disk)
        return 0;
    return request->sectors ? request->sector - event->sector < event->sectors : !event->sectors;
}

SEC("tracepoint")
int on_issue(const struct block_event *event)
{
    for (int i = 0; i < BLOCK_FOLLOWED; i++) {
        struct block_followed *request = &state.followed[i];

        if (request->phase == BLOCK_QUEUED && carries(event, request)) {
            request->issued_at = bpf_ktime_get_ns();
            __sync_val_compare_and_swap(&request->phase, BLOCK_QUEUED, BLOCK_ISSUED);
        }
    }
    return 1;
}

/* Without branches, of which the kernel's verifier would try every combination. */
static __always_inline __u64 log2_of(__u64 number)
{
    __u64 log = 0;

    for (__u64 step = 32; step; step /= 2) {
        __u64 is_above = -(number >> step);

        barrier_var(is_above);
        is_above >>= 63;
        log += is_above * step;
        number >>= is_above * step;
    }
    return log;
}

/* Not static, so that the verifier checks it once and not for each call. */
int add_time(__u32 owner, __u32 stage, __u64 ns, __u64 weight);

__noinline int add_time(__u32 owner, __u32 stage, __u64 ns, __u64 weight)
{
    struct block_sums *sums = sums_of(owner);
    struct block_times *times = stage == BLOCK_QUEUE    ? &sums->stages[BLOCK_QUEUE]
                                : stage == BLOCK_DEVICE ? &sums->stages[BLOCK_DEVICE]
                                                        : &sums->stages[BLOCK_COMPLETION];
    const __u64 within = ns < LEAST_NS ? LEAST_NS : ns > MOST_NS ? MOST_NS : ns;
    const __u64 bucket = log2_of(within);
    __u64 index = (bucket - BLOCK_FIRST_BUCKET - 1) * BLOCK_SUB_BUCKETS +
                  (within * BLOCK_SUB_BUCKETS >> bucket);

    barrier_var(index);
    if (index < sizeof(times->counts) / sizeof(times->counts[0]))
        __sync_fetch_and_add(&times->counts[index], weight);
    __sync_fetch_and_add(&times->sum_ns, ns * weight);
    __sync_fetch_and_add(&sums->samples, stage == BLOCK_DEVICE);
    return 0;
}

static __always_inline struct block_completing *completing_here(void)
{
    return &state.completing[bpf_get_smp_processor_id() % BLOCK_CORES];
}

SEC("tracepoint")
int on_complete(const struct block_event *event)
{
    for (int i = 0; i < BLOCK_FOLLOWED; i++) {
        struct block_followed *request = &state.followed[i];
        __u64 now;

        if (request->phase != BLOCK_ISSUED || !carries(event, request) ||
            __sync_val_compare_and_swap(&request->phase, BLOCK_ISSUED, BLOCK_CLAIMED) !=
                BLOCK_ISSUED)
            continue;
        now = bpf_ktime_get_ns();
        add_time(request->owner, BLOCK_DEVICE, now - request->issued_at, request->weight);
        add_time(request->owner, BLOCK_QUEUE,
                 request->issued_at > request->made_at ? request->issued_at - request->made_at : 0,
                 request->weight);
        *completing_here() = (struct block_completing){now, event->sector, event->disk,
                                                       request->owner, request->weight};
        __sync_lock_test_and_set(&request->phase, BLOCK_FREE);
    }
    return 1;
}

/* The kernel's own counters run until here. */
SEC("tracepoint")
int on_done(const struct block_event *event)
{
    struct block_completing *request = completing_here();

    if (request->since && request->disk == event->disk && request->sector == event->sector)
        add_time(request->owner, BLOCK_COMPLETION, bpf_ktime_get_ns() - request->since,
                 request->weight);
    request->since = 0;
    return 1;
}
