#include "prof/recorder.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define OP_WORDS (sizeof(struct prof_op_stats) / sizeof(uint64_t))

/* The index of a member of struct prof_op_stats, or of struct histogram, counted in words. */
#define OP_WORD(member)        (offsetof(struct prof_op_stats, member) / sizeof(uint64_t))
#define HISTOGRAM_WORD(member) (offsetof(struct histogram, member) / sizeof(uint64_t))

static_assert(sizeof(struct histogram) < 1024, "a histogram must stay small enough for L1");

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
    struct live_op ops[PROF_OPS];
};

struct prof_recorder {
    /* Read for every request, written only by the control file and at start-up. */
    atomic_bool enabled;
    shared_word epoch;
    shared_word round_trip_ns;

    pthread_mutex_t lock; /* guards the rest, and changes of the above */
    struct prof_shard *shards;
    uint64_t enabled_at_ns;
    uint64_t earlier_ns; /* profiled before enabled_at_ns */
};

_Thread_local struct prof_span prof_span;
static _Thread_local struct prof_shard *own_shard;

/*
 * Every store() pairs with a load() in read_op(): a reader that sees a new word also sees the odd
 * sequence stored before it. Each word has one writer, so add() needs no locked instruction.
 */
static void store(shared_word *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

static uint64_t load(const shared_word *word)
{
    return atomic_load_explicit(word, memory_order_acquire);
}

static void add(shared_word *word, uint64_t amount)
{
    store(word, load(word) + amount);
}

struct prof_recorder *prof_recorder_new(bool enabled)
{
    struct prof_recorder *recorder = calloc(1, sizeof(*recorder));

    if (!recorder)
        return NULL;
    pthread_mutex_init(&recorder->lock, NULL);
    recorder->enabled = enabled;
    recorder->enabled_at_ns = prof_monotonic_ns();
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
    free(recorder);
}

struct prof_shard *prof_shard_new(struct prof_recorder *recorder)
{
    /* Its own pages: no cache line is shared, and unused operations take no memory. */
    struct prof_shard *shard =
        mmap(NULL, sizeof(*shard), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (shard == MAP_FAILED)
        return NULL;
    shard->recorder = recorder;
    pthread_mutex_lock(&recorder->lock);
    shard->next = recorder->shards;
    recorder->shards = shard;
    pthread_mutex_unlock(&recorder->lock);
    return shard;
}

void prof_begin(struct prof_shard *shard, unsigned op, uint64_t started)
{
    own_shard = shard;
    prof_span = (struct prof_span){
        .open = prof_is_enabled(shard->recorder) && prof_op_name(op),
        .op = op,
        .entered = 1U << PROF_TOTAL | 1U << PROF_DAEMON,
        .epoch = load(&shard->recorder->epoch),
        .started = started,
    };
    prof_leave(PROF_FUSE, started);
}

void prof_replying(void)
{
    if (prof_span.open)
        store(&own_shard->replies, load(&own_shard->replies) | 1U);
}

static void add_sample(shared_word *histogram, uint64_t ns)
{
    if (load(&histogram[HISTOGRAM_WORD(count)]) == 0 ||
        ns < load(&histogram[HISTOGRAM_WORD(min_ns)]))
        store(&histogram[HISTOGRAM_WORD(min_ns)], ns);
    if (ns > load(&histogram[HISTOGRAM_WORD(max_ns)]))
        store(&histogram[HISTOGRAM_WORD(max_ns)], ns);
    add(&histogram[HISTOGRAM_WORD(count)], 1);
    add(&histogram[HISTOGRAM_WORD(sum_ns)], ns);
    add(&histogram[HISTOGRAM_WORD(buckets) + histogram_bucket(ns)], 1);
}

/* The daemon's time is what no other layer claimed, and the total is the layers' exact sum. */
static void split_by_layer(const struct prof_span *span, uint64_t round_trip_ns, uint64_t *ns)
{
    uint64_t elapsed = prof_ticks_to_ns(prof_ticks_since(span->started));
    uint64_t claimed = 0;

    for (unsigned layer = PROF_FUSE; layer < PROF_DAEMON; layer++) {
        ns[layer] = prof_ticks_to_ns(span->ticks[layer]);
        claimed += ns[layer];
    }
    ns[PROF_DAEMON] = elapsed > claimed ? elapsed - claimed : 0;
    ns[PROF_FUSE] += round_trip_ns;
    ns[PROF_TOTAL] = claimed + ns[PROF_DAEMON] + round_trip_ns;
}

static void record(struct live_op *op, const struct prof_span *span, uint64_t round_trip_ns)
{
    const size_t histogram_words = sizeof(struct histogram) / sizeof(uint64_t);
    uint64_t ns[PROF_LAYERS];

    split_by_layer(span, round_trip_ns, ns);

    add(&op->sequence, 1);
    if (load(&op->epoch) != span->epoch) {
        for (size_t i = 0; i < OP_WORDS; i++)
            store(&op->words[i], 0);
        store(&op->epoch, span->epoch);
    }
    add(&op->words[OP_WORD(errors)], span->failed);
    add(&op->words[OP_WORD(bytes)], span->bytes);
    add(&op->words[OP_WORD(backing_bytes)], span->backing_bytes);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        if (span->entered & (1U << layer))
            add_sample(&op->words[OP_WORD(layers) + layer * histogram_words], ns[layer]);
    add(&op->sequence, 1);
}

void prof_end(void)
{
    struct prof_shard *shard = own_shard;
    bool replied = load(&shard->replies) & 1U;

    if (prof_span.open)
        record(&shard->ops[prof_span.op], &prof_span,
               replied ? load(&shard->recorder->round_trip_ns) : 0);
    if (replied)
        add(&shard->replies, 1);
    prof_span.open = false;
}

static uint64_t profiled_ns(const struct prof_recorder *recorder)
{
    uint64_t current = recorder->enabled ? prof_monotonic_ns() - recorder->enabled_at_ns : 0;

    return recorder->earlier_ns + current;
}

void prof_set_enabled(struct prof_recorder *recorder, bool enabled)
{
    pthread_mutex_lock(&recorder->lock);
    recorder->earlier_ns = profiled_ns(recorder);
    recorder->enabled_at_ns = prof_monotonic_ns();
    recorder->enabled = enabled;
    pthread_mutex_unlock(&recorder->lock);
}

bool prof_is_enabled(const struct prof_recorder *recorder)
{
    return atomic_load_explicit(&recorder->enabled, memory_order_relaxed);
}

void prof_set_round_trip(struct prof_recorder *recorder, uint64_t ns)
{
    store(&recorder->round_trip_ns, ns);
}

/* Shards are left alone: each clears an operation when it next records one in the new epoch. */
void prof_reset(struct prof_recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    add(&recorder->epoch, 1);
    recorder->earlier_ns = 0;
    recorder->enabled_at_ns = prof_monotonic_ns();
    pthread_mutex_unlock(&recorder->lock);
}

static void await_pending_reply(const struct prof_shard *shard)
{
    uint64_t replies = load(&shard->replies);

    while ((replies & 1U) && load(&shard->replies) == replies)
        sched_yield();
}

/* Returns false if the operation holds nothing from this epoch. */
static bool read_op(const struct live_op *op, uint64_t epoch, struct prof_op_stats *stats)
{
    uint64_t words[OP_WORDS];

    for (;; sched_yield()) {
        uint64_t sequence = load(&op->sequence);

        if (sequence == 0 || load(&op->epoch) != epoch)
            return false;
        for (size_t i = 0; i < OP_WORDS; i++)
            words[i] = load(&op->words[i]);
        if (!(sequence & 1U) && load(&op->sequence) == sequence)
            break;
    }
    memcpy(stats, words, sizeof(*stats));
    return true;
}

static void merge_shard(const struct prof_shard *shard, uint64_t epoch, struct prof_op_stats *ops)
{
    struct prof_op_stats part;

    await_pending_reply(shard);
    for (unsigned op = 0; op < PROF_OPS; op++) {
        if (!read_op(&shard->ops[op], epoch, &part))
            continue;
        ops[op].errors += part.errors;
        ops[op].bytes += part.bytes;
        ops[op].backing_bytes += part.backing_bytes;
        for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
            histogram_merge(&ops[op].layers[layer], &part.layers[layer]);
    }
}

void prof_take_snapshot(struct prof_recorder *recorder, struct prof_snapshot *snapshot)
{
    memset(snapshot->ops, 0, sizeof(snapshot->ops));
    snapshot->clock = prof_clock;

    pthread_mutex_lock(&recorder->lock);
    for (const struct prof_shard *shard = recorder->shards; shard; shard = shard->next)
        merge_shard(shard, load(&recorder->epoch), snapshot->ops);
    snapshot->enabled = recorder->enabled;
    snapshot->elapsed_s = (double)profiled_ns(recorder) / (double)NS_PER_S;
    snapshot->round_trip_ns = load(&recorder->round_trip_ns);
    pthread_mutex_unlock(&recorder->lock);
}
