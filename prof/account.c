#include "prof/account.h"

#include "base/clock.h"

#include <sys/param.h>
#include <sys/resource.h>

#define PAGE_BYTES 4096

static bool is_extra(const struct prof_span *span, enum purpose purpose)
{
    const struct prof_request *request = &span->request;

    /*
     * A plain file also has to fill up pages for O_DIRECT, unless the request is aligned. GCM's
     * blocks straddle pages, so it pays on top of any such need.
     */
    if (purpose == FOR_PAGE_REST)
        return (request->size && (request->offset | request->size) % PAGE_BYTES == 0) ||
               span->tallies[TALLY_GCM_BYTES];
    return purpose == FOR_BLOCK_REST || purpose == FOR_HEADER;
}

bool account_is_bookkeeping(const struct prof_span *span)
{
    return span->purpose == FOR_STATE;
}

bool account_is_for_header(const struct prof_span *span)
{
    return span->purpose == FOR_HEADER;
}

/* Extra work is timed from end to end, less the crypto in it, which is counted as such. */
struct account_scope account_enter(struct prof_span *span, enum purpose purpose)
{
    struct account_scope scope = {.outer = span->purpose};

    span->purpose = purpose;
    if (span->open && !span->in_extra && is_extra(span, purpose)) {
        span->in_extra = true;
        scope.extra_from = prof_ticks() - span->ticks[PROF_CRYPTO];
    }
    return scope;
}

void account_leave(struct prof_span *span, struct account_scope scope)
{
    span->purpose = scope.outer;
    if (!scope.extra_from)
        return;
    span->in_extra = false;
    span->tallies[TALLY_EXTRA_NS] +=
        prof_ticks_to_ns(prof_ticks_since(scope.extra_from + span->ticks[PROF_CRYPTO]));
}

/* Being preempted also takes time without using the CPU, but is no sign of a device. */
static long thread_sleeps(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nvcsw : 0;
}

void account_start(struct prof_span *span)
{
    if (!span->open)
        return;
    if (span->samples_cpu) {
        span->interval.sleeps = thread_sleeps();
        span->interval.cpu_ns = thread_cpu_ns();
    }
    span->interval.helped_ticks = span->helped_ticks;
    span->interval.ticks = prof_ticks();
}

/*
 * Other cores may encrypt the rest of a large write while its first part is being written. Such
 * time is charged once, to crypto, so that the cipher's layer does not depend on who ran it.
 */
void account_backing(struct prof_span *span)
{
    uint64_t ticks, overlap;

    if (!span->open)
        return;
    ticks = prof_ticks_since(span->interval.ticks);
    overlap = span->helped_ticks - span->interval.helped_ticks;
    overlap = MIN(overlap, ticks);
    prof_charge(span, PROF_BACKING, ticks - overlap);
    prof_log_stretch(span, (struct stretch){PROF_BACKING, span->interval.ticks, ticks});
    if (overlap) {
        prof_charge(span, PROF_CRYPTO, overlap);
        span->tallies[TALLY_OVERLAP_NS] += prof_ticks_to_ns(overlap);
    }
    if (span->samples_cpu) {
        span->tallies[TALLY_SAMPLED_CPU_NS] += thread_cpu_ns() - span->interval.cpu_ns;
        span->tallies[TALLY_SAMPLED_SLEEPS] += thread_sleeps() != span->interval.sleeps;
    }
}

void account_written(struct prof_span *span, uint64_t bytes)
{
    span->tallies[TALLY_WRITTEN_BYTES] += bytes;
}

void account_transfers(struct prof_span *span, const struct transfer_report *report)
{
    uint64_t *tallies = span->tallies;

    account_backing(span);
    account_written(span, report->written_bytes);
    if (account_is_bookkeeping(span))
        return;
    span->backing_bytes += report->bytes;
    tallies[TALLY_SYNCS] += report->has_synced;
    tallies[TALLY_MODEL_TRANSFERS] += report->took_device_time;
    tallies[TALLY_MODEL_LATE] += report->was_late;
    tallies[TALLY_MODEL_WAIT_NS] += report->waited_ns;
    tallies[TALLY_MODEL_AWAKE_NS] += report->awake_ns;
    tallies[TALLY_MODEL_BUSY_NS] += report->busy_ns;
    if (span->in_extra) {
        tallies[TALLY_EXTRA_READS] += report->has_read;
        tallies[TALLY_MODEL_EXTRA_WAIT_NS] += report->waited_ns;
        tallies[TALLY_MODEL_EXTRA_BUSY_NS] += report->busy_ns;
    }
}

void account_cipher(struct prof_span *span, enum cipher cipher, uint64_t bytes)
{
    if (!span->open || cipher == NO_CIPHER)
        return;
    prof_charge_stretch(span, PROF_CRYPTO, span->interval.ticks,
                        prof_ticks_since(span->interval.ticks));
    span->tallies[cipher == AES_GCM ? TALLY_GCM_BYTES : TALLY_XTS_BYTES] += bytes;
    if (span->samples_cpu)
        span->tallies[TALLY_SAMPLED_CRYPTO_NS] += thread_cpu_ns() - span->interval.cpu_ns;
}

void account_help(struct prof_span *span, uint64_t started)
{
    span->helped_ticks += prof_ticks_since(started);
}

void account_passed_through(struct prof_span *span)
{
    span->tallies[TALLY_UNSEEN_OPENS]++;
}

/* The daemon's time is what no other layer claimed, and the total is the layers' exact sum. */
void account_layers(const struct prof_span *span, uint64_t layer_ns[PROF_LAYERS])
{
    const uint64_t elapsed = prof_ticks_to_ns(prof_ticks_since(span->started));
    uint64_t claimed = 0;

    for (unsigned layer = PROF_FUSE; layer < PROF_DAEMON; layer++) {
        layer_ns[layer] = prof_ticks_to_ns(span->ticks[layer]);
        claimed += layer_ns[layer];
    }
    layer_ns[PROF_DAEMON] = elapsed - MIN(elapsed, claimed);
    layer_ns[PROF_TOTAL] = claimed + layer_ns[PROF_DAEMON];
}
