#include "workloads/trace/replay.h"

#include "base/clock.h"
#include "workloads/trace/beneath.h"
#include "workloads/trace/player.h"
#include "workloads/trace/schedule.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>

/* How long a signal to stop can go unnoticed. */
#define MAX_NAP_NS (NS_PER_S / 10)

/* Sleeping and waking take about this long, so a shorter pause is spent awake. */
#define MIN_NAP_NS 100000

/* The streams are handed this many steps at a time, so that they seldom meet the reader at the
 * lock. */
#define BATCH (WINDOW / 4)

#define NO_STEP UINT64_MAX

/* What becomes of a step. */
struct progress {
    uint64_t next; /* in its stream */
    bool has_ended;
    uint64_t waiters; /* a bit for each stream */

    /* When it would have ended, had it begun when it was due. So lateness does not add up. */
    uint64_t punctual_end_ns;
};

struct stream {
    struct performance *performance;
    pthread_t thread;
    pthread_cond_t wake;
    uint64_t first, last; /* of the steps that it has been handed and has not ended */
    uint64_t punctual_end_ns;
    void *sink;
};

struct performance {
    struct replay *replay;
    struct player player;
    uint64_t started_ns;
    struct schedule schedule; /* the reader adds steps; one that is handed over does not change */

    pthread_mutex_t lock; /* guards the rest, and the replay's results */
    pthread_cond_t has_room;
    uint64_t handed; /* the number of steps that the streams have had */
    uint64_t oldest; /* the first of those that has not ended */
    bool is_over;
    unsigned at_once;
    struct stream streams[MAX_STREAMS];
    struct progress progress[KEPT_STEPS];
};

static struct progress *progress_of(struct performance *performance, uint64_t number)
{
    return &performance->progress[number % KEPT_STEPS];
}

/* Waits for the steps that this one follows, and returns when it is due. Needs the lock. */
static uint64_t await_others(struct stream *stream, const struct step *step)
{
    struct performance *performance = stream->performance;
    const struct replay *replay = performance->replay;
    uint64_t free_ns = MAX(stream->punctual_end_ns, performance->started_ns), cause_ns = free_ns;

    for (unsigned i = 0; i < step->wait_count; i++) {
        struct progress *awaited = progress_of(performance, stream->first - step->waits[i]);

        while (!awaited->has_ended) {
            awaited->waiters |= UINT64_C(1) << step->stream;
            pthread_cond_wait(&stream->wake, &performance->lock);
        }
        free_ns = MAX(free_ns, awaited->punctual_end_ns);
        cause_ns = step->waits[i] == step->cause ? awaited->punctual_end_ns : cause_ns;
    }
    if (replay->speed == SPEED_PACED)
        return MAX(free_ns, cause_ns + step->pause_us * 1000);
    return performance->started_ns +
           (step->operation.at_us - MIN(step->operation.at_us, replay->script->first_us)) * 1000;
}

static void await_time(const struct replay *replay, uint64_t due_ns)
{
    for (uint64_t now = monotonic_ns(); now < due_ns && !*replay->stop; now = monotonic_ns())
        if (due_ns - now > MIN_NAP_NS)
            sleep_until(MIN(due_ns, now + MAX_NAP_NS));
}

/* Needs the lock. */
static void count(struct replay *replay, const struct step *step, int64_t result, uint64_t began_ns)
{
    const enum trace_action action = step->operation.action;

    if (replay->meter)
        meter_count(replay->meter, began_ns, (uint64_t)MAX(result, 0));
    replay->counts[action]++;
    if (result >= 0) {
        *(action == TRACE_READ ? &replay->read_bytes : &replay->written_bytes) += (uint64_t)result;
    } else if (replay->failed++ == 0 || step->line < replay->first_failed_line) {
        replay->first_failed_line = step->line;
        replay->first_error = (int)result;
    }
}

/* Needs the lock, and lets go of it meanwhile. */
static void play_step(struct stream *stream, const struct step *step, uint64_t due_ns)
{
    struct performance *performance = stream->performance;
    struct replay *replay = performance->replay;
    uint64_t began_ns;
    int64_t result;

    if (replay->speed != SPEED_FULL) {
        pthread_mutex_unlock(&performance->lock);
        await_time(replay, due_ns);
        pthread_mutex_lock(&performance->lock);
    }
    if (*replay->stop)
        return;
    performance->at_once++;
    replay->most_at_once = MAX(replay->most_at_once, performance->at_once);
    pthread_mutex_unlock(&performance->lock);
    began_ns = monotonic_ns();
    result = player_play(&performance->player, &step->operation, stream->sink);
    stream->punctual_end_ns = due_ns + (monotonic_ns() - began_ns);
    pthread_mutex_lock(&performance->lock);
    performance->at_once--;
    count(replay, step, result, began_ns);
    if (replay->speed != SPEED_FULL)
        histogram_add(&replay->behind, began_ns - MIN(began_ns, due_ns));
}

/* Needs the lock. */
static void end_step(struct stream *stream)
{
    struct performance *performance = stream->performance;
    struct progress *progress = progress_of(performance, stream->first);
    const uint64_t held = performance->handed - performance->oldest;

    progress->has_ended = true;
    progress->punctual_end_ns = stream->punctual_end_ns;
    for (uint64_t left = progress->waiters; left; left &= left - 1)
        pthread_cond_signal(&performance->streams[__builtin_ctzll(left)].wake);
    stream->first = progress->next;
    while (performance->oldest < performance->handed &&
           progress_of(performance, performance->oldest)->has_ended)
        performance->oldest++;
    if (held > WINDOW - BATCH && performance->handed - performance->oldest <= WINDOW - BATCH)
        pthread_cond_signal(&performance->has_room);
}

static void *run_stream(void *argument)
{
    struct stream *stream = argument;
    struct performance *performance = stream->performance;

    prctl(PR_SET_TIMERSLACK, 1UL);
    pthread_mutex_lock(&performance->lock);
    while (stream->first != NO_STEP || !performance->is_over) {
        if (stream->first == NO_STEP) {
            pthread_cond_wait(&stream->wake, &performance->lock);
        } else {
            const struct step *step = schedule_step(&performance->schedule, stream->first);

            play_step(stream, step, await_others(stream, step));
            end_step(stream);
        }
    }
    pthread_mutex_unlock(&performance->lock);
    return NULL;
}

static int start_stream(struct performance *performance, struct stream *stream)
{
    int err = -ENOMEM;

    *stream = (struct stream){.performance = performance,
                              .wake = PTHREAD_COND_INITIALIZER,
                              .first = NO_STEP,
                              .sink = malloc(NOISE_BYTES)};
    if (stream->sink)
        err = -pthread_create(&stream->thread, NULL, run_stream, stream);
    if (err)
        free(stream->sink);
    return err;
}

/* Hands the streams the steps that have been scheduled, and waits for room for another batch. */
static void hand_over(struct performance *performance)
{
    pthread_mutex_lock(&performance->lock);
    if (performance->handed == 0)
        performance->started_ns = monotonic_ns();
    for (; performance->handed < performance->schedule.count; performance->handed++) {
        const uint64_t number = performance->handed;
        struct stream *stream =
            &performance->streams[schedule_step(&performance->schedule, number)->stream];

        *progress_of(performance, number) = (struct progress){.next = NO_STEP};
        if (stream->first == NO_STEP) {
            stream->first = number;
            pthread_cond_signal(&stream->wake);
        } else {
            progress_of(performance, stream->last)->next = number;
        }
        stream->last = number;
    }
    while (performance->handed - performance->oldest > WINDOW - BATCH)
        pthread_cond_wait(&performance->has_room, &performance->lock);
    pthread_mutex_unlock(&performance->lock);
}

static int read_ahead(struct performance *performance)
{
    struct replay *replay = performance->replay;
    struct schedule *schedule = &performance->schedule;
    struct trace_event event;
    int result = 0;

    script_rewind(replay->script);
    while (!*replay->stop && (result = script_next(replay->script, &event)) > 0) {
        if (!schedule_add(schedule, &event))
            return -ENOMEM;
        if (schedule->stream_count > replay->streams) {
            result = start_stream(performance, &performance->streams[replay->streams]);
            if (result)
                return result;
            replay->streams++;
        }
        if (schedule->count % BATCH == 0)
            hand_over(performance);
    }
    hand_over(performance);
    return MIN(result, 0);
}

static void finish(struct performance *performance)
{
    struct stream *const end = performance->streams + performance->replay->streams;

    pthread_mutex_lock(&performance->lock);
    performance->is_over = true;
    for (struct stream *stream = performance->streams; stream < end; stream++)
        pthread_cond_signal(&stream->wake);
    pthread_mutex_unlock(&performance->lock);
    for (struct stream *stream = performance->streams; stream < end; stream++)
        pthread_join(stream->thread, NULL);
    for (struct stream *stream = performance->streams; stream < end; stream++) {
        pthread_cond_destroy(&stream->wake);
        free(stream->sink);
    }
}

int replay_run(struct replay *replay, struct error *error)
{
    struct performance *performance = calloc(1, sizeof(*performance));
    int err;

    if (!performance)
        return fail(error, -ENOMEM, "out of memory");
    performance->replay = replay;
    performance->schedule.follows_causes = replay->speed == SPEED_PACED;
    pthread_mutex_init(&performance->lock, NULL);
    pthread_cond_init(&performance->has_room, NULL);
    player_init(&performance->player, replay->dir_fd);

    err = read_ahead(performance);
    finish(performance);

    player_destroy(&performance->player);
    schedule_release(&performance->schedule);
    pthread_cond_destroy(&performance->has_room);
    pthread_mutex_destroy(&performance->lock);
    free(performance);
    if (*replay->stop)
        return fail(error, -EINTR, "interrupted");
    return err ? fail_errno(error, err, "%s: cannot go on playing it", replay->script->name) : 0;
}
