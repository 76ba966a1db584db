#include "prof/recorder.h"

#include <assert.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* CPU time takes system calls to read. One request in so many pays that, and all slow ones can. */
#define CPU_SAMPLE_PERIOD  127
#define CPU_SAMPLE_SLOW_NS 1000000

#define OP_WORDS (sizeof(struct prof_op_stats) / sizeof(uint64_t))

/* The index of a member of struct prof_op_stats, or of struct histogram, counted in words. */
#define OP_WORD(member)        (offsetof(struct prof_op_stats, member) / sizeof(uint64_t))
#define HISTOGRAM_WORD(member) (offsetof(struct histogram, member) / sizeof(uint64_t))

#define HISTOGRAM_WORDS (sizeof(struct histogram) / sizeof(uint64_t))

static_assert(OP_WORD(layers) + PROF_LAYERS * HISTOGRAM_WORDS == OP_WORDS, "the layers come last");

typedef _Atomic uint64_t shared_word;

/* A struct prof_op_stats that one thread writes while others read, under a sequence lock. */
struct live_op {
    shared_word sequence; /* odd while the words are changing */
    shared_word epoch;    /* the words count only if this is the recorder's epoch */
    shared_word words[OP_WORDS];
};

struct prof_shard {
    struct prof_recorder *recorder;
    struct prof_shard *next; /* recorder->lock */
    shared_word replies;     /* odd between prof_replying() and prof_end() */

    /* For its own thread only. */
    bool is_in_flight;
    unsigned found_in_flight;
    struct pace pace;
    uint8_t until_cpu_sample[PROF_OPS];

    struct live_op ops[PROF_OPS];
};

struct prof_recorder {
    /* Read for every request, written only by the control file and at start-up. */
    atomic_bool enabled;
    shared_word epoch;
    atomic_bool is_calibrated; /* publishes transport.round_trip */
    struct transport transport;

    struct activity activity;

    pthread_mutex_t lock; /* guards the rest, and changes of the above */
    struct prof_shard *shards;
    uint64_t enabled_at_ns;
    uint64_t earlier_ns; /* profiled before enabled_at_ns */
    struct prof_op_stats before_reset[PROF_OPS];
};

/*
 * Every publish() pairs with a observe() in read_op(): a reader that sees a new word also sees the
 * odd sequence stored before it. Each word has one writer, so add() needs no locked instruction.
 */
static void publish(shared_word *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

static uint64_t observe(const shared_word *word)
{
    return atomic_load_explicit(word, memory_order_acquire);
}

static void add(shared_word *word, uint64_t amount)
{
    publish(word, observe(word) + amount);
}

/* Pages of its own: no cache line is shared, and operations that never run take no memory. */
static void *map_zeros(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return pages == MAP_FAILED ? NULL : pages;
}

struct prof_recorder *prof_recorder_new(bool enabled)
{
    struct prof_recorder *recorder = map_zeros(sizeof(*recorder));

    if (!recorder)
        return NULL;
    pthread_mutex_init(&recorder->lock, NULL);
    recorder->enabled = enabled;
    recorder->enabled_at_ns = monotonic_ns();
    recorder->epoch = recorder->enabled_at_ns / 1000;
    return recorder;
}

void prof_recorder_free(struct prof_recorder *recorder)
{
    if (!recorder)
        return;
    while (recorder->shards) {
        struct prof_shard *shard = recorder->shards;

        recorder->shards = shard->next;
        munmap(shard, sizeof(*shard));
    }
    pthread_mutex_destroy(&recorder->lock);
    munmap(recorder, sizeof(*recorder));
}

struct prof_shard *prof_shard_new(struct prof_recorder *recorder)
{
    struct prof_shard *shard = map_zeros(sizeof(*shard));

    if (!shard)
        return NULL;
    shard->recorder = recorder;
    pthread_mutex_lock(&recorder->lock);
    shard->next = recorder->shards;
    recorder->shards = shard;
    pthread_mutex_unlock(&recorder->lock);
    return shard;
}

void prof_begin(struct prof_span *span, struct prof_shard *shard,
                const struct prof_request *request, uint64_t started)
{
    struct prof_recorder *recorder = shard->recorder;

    *span = (struct prof_span){.shard = shard, .request = *request, .started = started};
    if (!prof_is_enabled(recorder) || !prof_op_name(request->op))
        return;
    span->open = true;
    span->samples_cpu = shard->until_cpu_sample[request->op] == 0;
    span->entered = 1U << PROF_TOTAL | 1U << PROF_DAEMON;
    span->epoch = observe(&recorder->epoch);
    span->received = prof_ticks();
    prof_charge(span, PROF_FUSE, span->received - MIN(started, span->received));
    shard->found_in_flight =
        atomic_fetch_add_explicit(&recorder->activity.in_flight, 1, memory_order_relaxed) + 1;
    shard->is_in_flight = true;
}

static void leave_flight(struct prof_shard *shard)
{
    if (shard->is_in_flight)
        atomic_fetch_sub_explicit(&shard->recorder->activity.in_flight, 1, memory_order_relaxed);
    shard->is_in_flight = false;
}

uint64_t prof_replying(struct prof_span *span)
{
    struct prof_shard *shard = span->shard;
    uint64_t now = span->open ? prof_ticks() : 0;

    leave_flight(shard);
    if (span->open) {
        publish(&shard->replies, observe(&shard->replies) | 1U);
        shard->pace = activity_note(&shard->recorder->activity, span, now);
        transport_replying(&shard->recorder->transport, span, now);
    }
    return now;
}

void prof_replied(struct prof_span *span, uint64_t since)
{
    if (span->open)
        prof_charge_stretch(span, PROF_FUSE, since, prof_ticks_since(since));
}

static size_t row_word(size_t row)
{
    return HISTOGRAM_WORD(sub_buckets) + row * SUB_BUCKETS;
}

static void add_sample(shared_word *histogram, uint64_t ns)
{
    const unsigned bucket = histogram_bucket(ns);

    if (observe(&histogram[HISTOGRAM_WORD(count)]) == 0 ||
        ns < observe(&histogram[HISTOGRAM_WORD(min_ns)]))
        publish(&histogram[HISTOGRAM_WORD(min_ns)], ns);
    if (ns > observe(&histogram[HISTOGRAM_WORD(max_ns)]))
        publish(&histogram[HISTOGRAM_WORD(max_ns)], ns);
    add(&histogram[HISTOGRAM_WORD(count)], 1);
    add(&histogram[HISTOGRAM_WORD(sum_ns)], ns);
    add(&histogram[HISTOGRAM_WORD(buckets) + bucket], 1);
    if (histogram_divides(bucket))
        add(&histogram[row_word(bucket - FIRST_DIVIDED_BUCKET) + histogram_sub_bucket(ns)], 1);
}

static void record(struct prof_shard *shard, const struct prof_span *span, const uint64_t *ns)
{
    struct live_op *op = &shard->ops[span->request.op];

    add(&op->sequence, 1);
    if (observe(&op->epoch) != span->epoch) {
        /* Pages that are only ever read take no memory. */
        for (size_t i = 0; observe(&op->epoch) && i < OP_WORDS; i++)
            if (observe(&op->words[i]))
                publish(&op->words[i], 0);
        publish(&op->epoch, span->epoch);
    }
    add(&op->words[OP_WORD(errors)], span->failed);
    add(&op->words[OP_WORD(bytes)], span->bytes);
    add(&op->words[OP_WORD(backing_bytes)], span->backing_bytes);
    for (size_t i = 0; i < PROF_TALLIES; i++)
        if (span->tallies[i])
            add(&op->words[OP_WORD(tallies) + i], span->tallies[i]);
    add(&op->words[OP_WORD(in_flight) +
                   MIN(histogram_bucket(shard->found_in_flight), IN_FLIGHT_BUCKETS - 1U)],
        1);
    if (span->request.size)
        add(&op->words[OP_WORD(sizes) + histogram_bucket(span->request.size)], 1);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        if (span->entered & (1U << layer))
            add_sample(&op->words[OP_WORD(layers) + layer * HISTOGRAM_WORDS], ns[layer]);
    add(&op->sequence, 1);
}

void prof_finish(struct prof_span *span, uint64_t ns[PROF_LAYERS])
{
    struct prof_shard *shard = span->shard;
    const bool replied = observe(&shard->replies) & 1U;
    uint8_t *until_cpu_sample = &shard->until_cpu_sample[span->request.op];

    account_layers(span, ns);
    activity_watch_reader(&shard->recorder->activity, span);
    span->tallies[TALLY_HELPED_NS] = prof_ticks_to_ns(span->helped_ticks);
    span->tallies[TALLY_INSIDE_NS] = ns[PROF_TOTAL] - ns[PROF_FUSE];
    if (replied && shard->recorder->is_calibrated) {
        ns[PROF_TOTAL] -= ns[PROF_FUSE];
        ns[PROF_FUSE] =
            transport_estimate(&shard->recorder->transport, span, shard->pace, ns[PROF_FUSE]);
        ns[PROF_TOTAL] += ns[PROF_FUSE];
    }
    if (span->samples_cpu)
        span->tallies[TALLY_SAMPLED_WEIGHT] = prof_weight(1, span->bytes);
    *until_cpu_sample = span->samples_cpu ? CPU_SAMPLE_PERIOD - 1 : *until_cpu_sample - 1;
    /* A listing is slow from hundreds of quick calls, and each of them would pay. */
    if (ns[PROF_BACKING] + span->tallies[TALLY_OVERLAP_NS] > CPU_SAMPLE_SLOW_NS &&
        span->request.op != FUSE_READDIRPLUS)
        *until_cpu_sample = 0;
    record(shard, span, ns);
    prof_discard(span);
}

void prof_end(struct prof_span *span)
{
    struct prof_shard *shard = span->shard;
    uint64_t ns[PROF_LAYERS];

    leave_flight(shard);
    if (span->open)
        prof_finish(span, ns);
    if (observe(&shard->replies) & 1U)
        add(&shard->replies, 1);
}

double prof_measure_probe(void)
{
    enum {
        ROUNDS = 8,
        REQUESTS = CPU_SAMPLE_PERIOD
    };
    const struct prof_request read = {.op = FUSE_READ, .size = 4096, .is_awaited = true};
    struct prof_recorder *recorder = prof_recorder_new(true);
    struct prof_shard *shard = recorder ? prof_shard_new(recorder) : NULL;
    uint64_t best = shard ? UINT64_MAX : 0;
    struct prof_span span;

    for (unsigned round = 0; shard && round < ROUNDS; round++) {
        uint64_t started = prof_ticks(), took;

        for (unsigned i = 0; i < REQUESTS; i++) {
            prof_begin(&span, shard, &read, prof_ticks());
            account_start(&span);
            account_backing(&span);
            account_start(&span);
            account_cipher(&span, AES_GCM, 0);
            prof_replied(&span, prof_replying(&span));
            prof_end(&span);
        }
        took = prof_ticks_since(started);
        best = MIN(best, took);
    }
    prof_recorder_free(recorder);
    return (double)prof_ticks_to_ns(best) / REQUESTS;
}

static uint64_t profiled_ns(const struct prof_recorder *recorder)
{
    uint64_t current = recorder->enabled ? monotonic_ns() - recorder->enabled_at_ns : 0;

    return recorder->earlier_ns + current;
}

void prof_set_enabled(struct prof_recorder *recorder, bool enabled)
{
    pthread_mutex_lock(&recorder->lock);
    recorder->earlier_ns = profiled_ns(recorder);
    recorder->enabled_at_ns = monotonic_ns();
    if (enabled && !recorder->enabled)
        activity_reset(&recorder->activity);
    recorder->enabled = enabled;
    transport_set_enabled(&recorder->transport, enabled);
    pthread_mutex_unlock(&recorder->lock);
}

bool prof_is_enabled(const struct prof_recorder *recorder)
{
    return recorder->enabled;
}

void prof_set_round_trip(struct prof_recorder *recorder, const struct round_trip *round_trip)
{
    pthread_mutex_lock(&recorder->lock);
    recorder->transport.round_trip = *round_trip;
    recorder->is_calibrated = true;
    pthread_mutex_unlock(&recorder->lock);
}

void prof_set_sampler(struct prof_recorder *recorder, struct sampler_state *kernel)
{
    recorder->transport.kernel = kernel;
    transport_set_enabled(&recorder->transport, recorder->enabled);
}

/* Bounded, because undoing a reply that failed can take long, and even need recorder->lock. */
static void await_pending_reply(const struct prof_shard *shard)
{
    const uint64_t deadline_ns = monotonic_ns() + NS_PER_S;
    uint64_t replies = observe(&shard->replies);

    while ((replies & 1U) && observe(&shard->replies) == replies && monotonic_ns() < deadline_ns)
        sched_yield();
}

void prof_await_replies(struct prof_recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    for (const struct prof_shard *shard = recorder->shards; shard; shard = shard->next)
        await_pending_reply(shard);
    pthread_mutex_unlock(&recorder->lock);
}

static void copy_words(uint64_t *into, const shared_word *from, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        into[i] = observe(&from[i]);
}

/* Skips the sub-buckets of empty buckets, or a busy thread could keep a reader trying for ever. */
static void copy_histogram(uint64_t *into, const shared_word *from)
{
    copy_words(into, from, 0, HISTOGRAM_WORD(sub_buckets));
    for (size_t row = 0; row < DIVIDED_BUCKETS; row++)
        if (into[HISTOGRAM_WORD(buckets) + FIRST_DIVIDED_BUCKET + row])
            copy_words(into, from, row_word(row), SUB_BUCKETS);
}

/* Returns false if the operation holds nothing from this epoch. */
static bool read_op(const struct live_op *op, uint64_t epoch, struct prof_op_stats *stats)
{
    uint64_t words[OP_WORDS];

    if (observe(&op->sequence) == 0)
        return false;
    memset(words, 0, sizeof(words));
    for (;; sched_yield()) {
        uint64_t sequence = observe(&op->sequence);

        if (observe(&op->epoch) != epoch)
            return false;
        copy_words(words, op->words, 0, OP_WORD(layers));
        for (size_t at = OP_WORD(layers); at < OP_WORDS; at += HISTOGRAM_WORDS)
            copy_histogram(&words[at], &op->words[at]);
        if (!(sequence & 1U) && observe(&op->sequence) == sequence)
            break;
    }
    memcpy(stats, words, sizeof(*stats));
    return true;
}

static void merge_shard(const struct prof_shard *shard, uint64_t epoch, struct prof_op_stats *ops)
{
    struct prof_op_stats part;

    await_pending_reply(shard);
    for (unsigned op = 0; op < PROF_OPS; op++)
        if (read_op(&shard->ops[op], epoch, &part))
            prof_op_stats_merge(&ops[op], &part);
}

/* Needs recorder->lock. */
static void merge_shards(const struct prof_recorder *recorder, struct prof_op_stats *ops)
{
    for (const struct prof_shard *shard = recorder->shards; shard; shard = shard->next)
        merge_shard(shard, observe(&recorder->epoch), ops);
}

/* Shards are left alone: each clears an operation when it next records one in the new epoch. */
void prof_reset(struct prof_recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    merge_shards(recorder, recorder->before_reset);
    add(&recorder->epoch, 1);
    activity_reset(&recorder->activity);
    transport_reset(&recorder->transport);
    recorder->earlier_ns = 0;
    recorder->enabled_at_ns = monotonic_ns();
    pthread_mutex_unlock(&recorder->lock);
}

static void take(struct prof_recorder *recorder, bool since_mount, struct prof_snapshot *snapshot)
{
    snapshot->clock = prof_clock;

    pthread_mutex_lock(&recorder->lock);
    prof_copy_ops(snapshot->ops, since_mount ? recorder->before_reset : NULL);
    merge_shards(recorder, snapshot->ops);
    snapshot->enabled = recorder->enabled;
    snapshot->elapsed_s = (double)profiled_ns(recorder) / (double)NS_PER_S;
    snapshot->epoch = observe(&recorder->epoch);
    snapshot->transport = transport_summarize(&recorder->transport);
    pthread_mutex_unlock(&recorder->lock);
}

void prof_take_snapshot(struct prof_recorder *recorder, struct prof_snapshot *snapshot)
{
    take(recorder, false, snapshot);
}

/* Needs recorder->lock. It grows whenever a request is recorded, and with each reset. */
static uint64_t count_changes(const struct prof_recorder *recorder)
{
    uint64_t changes = observe(&recorder->epoch);

    for (const struct prof_shard *shard = recorder->shards; shard; shard = shard->next)
        for (unsigned op = 0; op < PROF_OPS; op++)
            changes += observe(&shard->ops[op].sequence);
    return changes;
}

void prof_refresh_snapshot(struct prof_recorder *recorder, struct prof_snapshot *snapshot,
                           uint64_t *changes)
{
    const uint64_t before = *changes;

    pthread_mutex_lock(&recorder->lock);
    *changes = count_changes(recorder);
    snapshot->enabled = recorder->enabled;
    snapshot->elapsed_s = (double)profiled_ns(recorder) / (double)NS_PER_S;
    pthread_mutex_unlock(&recorder->lock);
    if (*changes != before)
        prof_take_snapshot(recorder, snapshot);
}

void prof_take_totals(struct prof_recorder *recorder, struct prof_snapshot *snapshot)
{
    take(recorder, true, snapshot);
}
