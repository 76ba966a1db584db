#include "prof/transport/transport.h"

#include "prof/histogram.h"

#include <assert.h>
#include <sys/param.h>

#define SIZE_CLASSES 21U /* up to 1 MiB */

static_assert(PROF_OPS + 2 * SIZE_CLASSES <= SAMPLER_CLASSES, "every class has a place");

/* The other side is not C, so the shared words are plain ones. */
#define LOAD(word)         __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define STORE(word, value) __atomic_store_n(&(word), (value), __ATOMIC_RELEASE)

static unsigned class_of(const struct prof_request *request)
{
    if (request->size == 0)
        return request->op;
    return PROF_OPS + (prof_flow_of(request->op) == FLOW_WRITE ? SIZE_CLASSES : 0U) +
           MIN(histogram_bucket(request->size), SIZE_CLASSES - 1U);
}

void transport_replying(const struct transport *transport, const struct prof_span *span,
                        uint64_t now)
{
    struct sampler_state *kernel = transport->kernel;
    uint64_t replying_at;

    if (!kernel || LOAD(kernel->unique) != span->request.unique)
        return;
    replying_at = monotonic_ns();
    STORE(kernel->received_at, replying_at - prof_ticks_to_ns(now - MIN(now, span->received)));
    STORE(kernel->replying_at, replying_at);
    STORE(kernel->class, class_of(&span->request));
    STORE(kernel->is_awaited, span->request.is_awaited);
    STORE(kernel->phase, SAMPLER_ANSWERING);
}

/* Requests take the latest samples of their class in turn, which keeps the spread. 0 if none. */
static uint64_t sampled_ns(const struct sampler_state *kernel, const struct prof_request *request)
{
    static _Thread_local unsigned turn;
    const struct sampler_class *class = &kernel->classes[class_of(request)];
    const uint64_t count = LOAD(class->count);

    return count ? LOAD(class->recent_ns[turn++ % MIN(count, (uint64_t)SAMPLER_RECENT)]) : 0;
}

/*
 * The calibration is what a round trip costs on a quiet machine. A caller that sends its next
 * request sooner than that has shown that it cost less, which is how the estimate follows the load.
 */
static uint64_t calibrated_ns(const struct round_trip *trip, const struct prof_request *request,
                              struct pace pace, uint64_t timed_ns)
{
    const uint64_t copy_ns = (uint64_t)(trip->ns_per_byte * request->size);
    const uint64_t ceiling = trip->cold_ns + copy_ns;

    if (!request->is_awaited)
        return timed_ns + (request->woke_us ? trip->warm_ns / 2 : 0) +
               (request->is_copied_unseen ? copy_ns : 0);
    if (pace.gap_ns == 0)
        return timed_ns + ceiling;
    /* The gap includes the previous reply, which for a repeat stands in for this one. */
    return pace.is_repeat ? MIN(pace.gap_ns, timed_ns + ceiling)
                          : timed_ns + MIN(pace.gap_ns, ceiling);
}

uint64_t transport_estimate(const struct transport *transport, struct prof_span *span,
                            struct pace pace, uint64_t timed_ns)
{
    const struct sampler_state *kernel = transport->kernel;
    const struct round_trip *trip = &transport->round_trip;
    const uint64_t sampled = kernel ? sampled_ns(kernel, &span->request) : 0;

    if (!sampled)
        return calibrated_ns(trip, &span->request, pace, timed_ns);
    span->tallies[TALLY_KERNEL_TIMED] = 1;
    if (!span->request.is_awaited)
        return sampled;
    return sampled + trip->syscall_ns + (uint64_t)(trip->ns_per_byte * span->request.size);
}

void transport_set_enabled(struct transport *transport, bool enabled)
{
    struct sampler_state *kernel = transport->kernel;

    if (kernel)
        STORE(kernel->enabled, enabled);
}

void transport_reset(struct transport *transport)
{
    struct sampler_state *kernel = transport->kernel;

    if (!kernel)
        return;
    for (size_t i = 0; i < SAMPLER_CLASSES; i++)
        STORE(kernel->classes[i].count, 0);
    STORE(kernel->samples, 0);
    STORE(kernel->request_ns, 0);
    STORE(kernel->reply_ns, 0);
    STORE(kernel->wake_ns, 0);
    STORE(kernel->countdown, 0);
}

struct transport_summary transport_summarize(const struct transport *transport)
{
    const struct sampler_state *kernel = transport->kernel;
    struct transport_summary summary = {
        .uses_kernel = kernel != NULL,
        .round_trip = transport->round_trip,
        .samples = kernel ? LOAD(kernel->samples) : 0,
    };

    if (summary.samples) {
        summary.request_ns = LOAD(kernel->request_ns) / summary.samples;
        summary.reply_ns = LOAD(kernel->reply_ns) / summary.samples;
        summary.wake_ns = LOAD(kernel->wake_ns) / summary.samples;
    }
    return summary;
}
