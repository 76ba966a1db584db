/* Runs in the kernel. See sampler_state.h. */
#include "prof/transport/sampler_state.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* A request that is never answered, or not counted, must not hold the slot for ever. */
#define ABANDON_AFTER_NS 1000000000ULL

/* A sender that stays away longer was waiting for something else. */
#define MAX_WAKE_NS 20000000ULL

struct sampler_state state;

int on_send(const struct sampler_event *event);
int on_end(const struct sampler_event *event);
int on_switch(const __u64 *arguments);

static __always_inline void finish(__u64 woken_at)
{
    const __u32 index = state.class;

    if (index < SAMPLER_CLASSES && state.received_at >= state.sent_at &&
        state.ended_at >= state.replying_at) {
        struct sampler_class *class = &state.classes[index];

        class->recent_ns[class->count % SAMPLER_RECENT] =
            state.received_at - state.sent_at + woken_at - state.replying_at;
        class->count++;
        state.request_ns += state.received_at - state.sent_at;
        state.reply_ns += state.ended_at - state.replying_at;
        state.wake_ns += woken_at - state.ended_at;
        state.samples++;
    }
    state.unique = 0;
    state.phase = SAMPLER_FREE;
}

/* Each returns 1, which leaves the event to whoever else is tracing it. */
SEC("tracepoint")
int on_send(const struct sampler_event *event)
{
    __u64 now, phase;

    if (event->connection != state.connection || !state.enabled || --state.countdown > 0)
        return 1;
    now = bpf_ktime_get_ns();
    phase = state.phase;
    if ((phase != SAMPLER_FREE && now - state.sent_at < ABANDON_AFTER_NS) ||
        __sync_val_compare_and_swap(&state.phase, phase, SAMPLER_SENT) != phase)
        return 1;
    state.sent_at = now;
    state.sender = (__u32)bpf_get_current_pid_tgid();
    state.sender_is_off_cpu = 0;
    state.unique = event->unique;
    /* At random, so as not to fall in step with the workload. */
    state.countdown =
        state.samples < SAMPLER_EAGER ? 0 : 1 + bpf_get_prandom_u32() % (2 * SAMPLER_PERIOD - 1);
    return 1;
}

SEC("tracepoint")
int on_end(const struct sampler_event *event)
{
    if (event->unique != state.unique || event->connection != state.connection)
        return 1;
    state.ended_at = bpf_ktime_get_ns();
    if (state.phase != SAMPLER_ANSWERING)
        state.class = SAMPLER_CLASSES;
    if (state.class < SAMPLER_CLASSES && state.is_awaited && state.sender_is_off_cpu)
        state.phase = SAMPLER_ENDED;
    else
        finish(state.ended_at);
    return 1;
}

/* The arguments are (preempt, previous, next). Tasks are only compared, never read. */
SEC("raw_tracepoint/sched_switch")
int on_switch(const __u64 *arguments)
{
    if (state.phase == SAMPLER_FREE)
        return 0;
    if (!state.sender_is_off_cpu && (__u32)bpf_get_current_pid_tgid() == state.sender) {
        state.sender_task = arguments[1];
        state.sender_is_off_cpu = 1;
    } else if (state.sender_is_off_cpu && arguments[2] == state.sender_task) {
        state.sender_is_off_cpu = 0;
        if (state.phase == SAMPLER_ENDED) {
            __u64 now = bpf_ktime_get_ns();

            finish(now - state.ended_at < MAX_WAKE_NS ? now : state.ended_at);
        }
    }
    return 0;
}
