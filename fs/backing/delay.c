#include "fs/backing/delay.h"

#include <math.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* A timer wakes a thread tens of microseconds late, so the last stretch is spent awake. */
#define AWAKE_NS 60000

void delay_set_device(struct delay *delay, const struct device_profile *profile)
{
    pthread_mutex_lock(&delay->lock);
    if (profile)
        model_init(&delay->model, profile);
    delay->has_device = profile != NULL;
    pthread_mutex_unlock(&delay->lock);
}

bool delay_get_device(struct delay *delay, struct device_profile *profile)
{
    bool found;

    pthread_mutex_lock(&delay->lock);
    found = delay->has_device;
    *profile = delay->model.profile;
    pthread_mutex_unlock(&delay->lock);
    return found;
}

/* Returns the CPU time that it spent awake. */
static uint64_t wait_until(uint64_t deadline_ns, uint64_t now_ns)
{
    uint64_t cpu_ns;

    if (deadline_ns > now_ns + AWAKE_NS) {
        prctl(PR_SET_TIMERSLACK, 1);
        sleep_until(deadline_ns - AWAKE_NS);
    }
    if (monotonic_ns() >= deadline_ns)
        return 0;
    cpu_ns = thread_cpu_ns();
    while (monotonic_ns() < deadline_ns)
        sched_yield();
    return thread_cpu_ns() - cpu_ns;
}

static struct model_answer submit(struct delay *delay, const struct transfer *transfer,
                                  int direct_fd, bool is_for_header, double now)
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
                                    (uint64_t)attr.st_size,
                                    is_for_header};
    }
    pthread_mutex_lock(&delay->lock);
    answer = model_submit(&delay->model, &modelled, now);
    pthread_mutex_unlock(&delay->lock);
    return answer;
}

void delay_hold(struct delay *delay, const struct transfer *batch, size_t count, int direct_fd,
                bool is_for_header, uint64_t entered_ns, struct transfer_report *report)
{
    const double entered = (double)entered_ns / 1e9;
    double done_at = entered, busy = 0;
    uint64_t deadline_ns, now_ns;

    for (size_t i = 0; i < count; i++) {
        struct model_answer answer = submit(delay, &batch[i], direct_fd, is_for_header, entered);

        done_at = fmax(done_at, answer.done_at);
        busy += answer.busy;
    }
    deadline_ns = entered_ns + (uint64_t)((done_at - entered) * 1e9);
    now_ns = monotonic_ns();
    report->awake_ns = wait_until(deadline_ns, now_ns);

    /* What the model serves from a cache may take as long as copying it does. */
    report->took_device_time = deadline_ns > entered_ns;
    report->was_late = report->took_device_time && now_ns > deadline_ns;
    report->waited_ns = deadline_ns - MIN(deadline_ns, now_ns);
    report->busy_ns = (uint64_t)(busy * 1e9);
}
