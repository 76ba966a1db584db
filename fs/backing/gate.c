#include "fs/backing/gate.h"

#include "fs/device/model.h"
#include "prof/span.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

/* A timer wakes a thread tens of microseconds late, so the last stretch is spent awake. */
#define AWAKE_NS 60000

static atomic_bool has_device;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static struct model model;

void gate_set_device(const struct device_profile *profile)
{
    pthread_mutex_lock(&lock);
    if (profile)
        model_init(&model, profile);
    has_device = profile != NULL;
    pthread_mutex_unlock(&lock);
}

bool gate_get_device(struct device_profile *profile)
{
    bool found;

    pthread_mutex_lock(&lock);
    found = has_device;
    *profile = model.profile;
    pthread_mutex_unlock(&lock);
    return found;
}

uint64_t gate_enter(void)
{
    return atomic_load_explicit(&has_device, memory_order_relaxed) ? monotonic_ns() : 0;
}

static void wait_until(uint64_t deadline_ns, uint64_t now_ns)
{
    static _Thread_local bool has_exact_timers;

    if (deadline_ns > now_ns + AWAKE_NS) {
        const uint64_t wake_ns = deadline_ns - AWAKE_NS;
        const struct timespec wake = {(time_t)(wake_ns / NS_PER_S), (long)(wake_ns % NS_PER_S)};

        if (!has_exact_timers)
            has_exact_timers = prctl(PR_SET_TIMERSLACK, 1) == 0;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
    }
    while (monotonic_ns() < deadline_ns)
        sched_yield();
}

static struct model_answer submit(const struct transfer *transfer, int direct_fd, double now)
{
    struct model_transfer modelled = {.action = MODEL_FLUSH};
    struct model_answer answer = {.done_at = now};
    struct stat attr;

    if (transfer->kind == TRANSFER_READ || transfer->kind == TRANSFER_WRITE) {
        if (transfer->result <= 0 || fstat(transfer->fd, &attr) != 0)
            return answer;
        modelled =
            (struct model_transfer){transfer->kind == TRANSFER_READ ? MODEL_READ : MODEL_WRITE,
                                    attr.st_ino,
                                    transfer->offset,
                                    (uint64_t)transfer->result,
                                    transfer->fd == direct_fd,
                                    (uint64_t)attr.st_size};
    }
    pthread_mutex_lock(&lock);
    answer = model_submit(&model, &modelled, now);
    pthread_mutex_unlock(&lock);
    return answer;
}

void gate_hold(const struct transfer *batch, size_t count, int direct_fd, uint64_t entered_ns)
{
    const double entered = (double)entered_ns / 1e9;
    uint64_t *tallies = prof_span.tallies;
    double done_at = entered, busy = 0;
    uint64_t deadline_ns, now_ns, waited_ns;

    for (size_t i = 0; i < count; i++) {
        struct model_answer answer = submit(&batch[i], direct_fd, entered);

        done_at = fmax(done_at, answer.done_at);
        busy += answer.busy;
    }
    deadline_ns = entered_ns + (uint64_t)((done_at - entered) * 1e9);
    now_ns = monotonic_ns();
    wait_until(deadline_ns, now_ns);
    waited_ns = deadline_ns - MIN(deadline_ns, now_ns);

    /* What the model serves from a cache may take as long as copying it does. */
    if (deadline_ns > entered_ns) {
        tallies[TALLY_MODEL_TRANSFERS]++;
        tallies[TALLY_MODEL_LATE] += now_ns > deadline_ns;
    }
    tallies[TALLY_MODEL_WAIT_NS] += waited_ns;
    tallies[TALLY_MODEL_BUSY_NS] += (uint64_t)(busy * 1e9);
    if (prof_span.in_extra) {
        tallies[TALLY_MODEL_EXTRA_WAIT_NS] += waited_ns;
        tallies[TALLY_MODEL_EXTRA_BUSY_NS] += (uint64_t)(busy * 1e9);
    }
}
