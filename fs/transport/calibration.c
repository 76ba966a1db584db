#include "fs/transport/calibration.h"

#include "fs/transport/visitor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define SMALL_BYTES 4096
#define LARGE_BYTES 131072
#define PAUSE_NS    250000

enum series {
    SERIES_WARM_UP,
    SERIES_WARM,
    SERIES_LARGE,
    SERIES_COLD,
    SERIES_COUNT,
};

#define ECHOES 32 /* in each series */

/* Shared with the visiting process. Times are in nanoseconds. */
struct calibration {
    const char *echo_path;
    struct transport sampling;
    _Atomic int64_t served_ns; /* of the latest echo, from receipt to reply */
    int64_t caller_ns[SERIES_COUNT][ECHOES];
    int64_t unsampled_ns[SERIES_COUNT][ECHOES]; /* what the kernel's sample leaves of that */
    _Atomic int64_t daemon_ns[SERIES_COUNT][ECHOES];
    unsigned sampled;
    _Alignas(SMALL_BYTES) char buffer[LARGE_BYTES];
};

struct calibration *calibration_new(void)
{
    void *shared = mmap(NULL, sizeof(struct calibration), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    return shared == MAP_FAILED ? NULL : shared;
}

void calibration_free(struct calibration *calibration)
{
    if (calibration)
        munmap(calibration, sizeof(*calibration));
}

void calibration_echo_replying(struct calibration *calibration, uint64_t unique, uint64_t received)
{
    const struct prof_span span = {
        .request = {.op = FUSE_READ, .unique = unique, .is_awaited = true}, .received = received};
    const uint64_t now = prof_ticks();

    calibration->served_ns = (int64_t)prof_ticks_to_ns(now - MIN(now, received));
    transport_replying(&calibration->sampling, &span, now);
}

void calibration_echo_served(struct calibration *calibration, uint64_t offset, uint64_t ticks)
{
    if (offset < SERIES_COUNT * ECHOES)
        calibration->daemon_ns[offset / ECHOES][offset % ECHOES] = (int64_t)prof_ticks_to_ns(ticks);
}

static int time_echo(struct calibration *calibration, int fd, enum series series, unsigned index)
{
    const size_t size =
        series == SERIES_LARGE || series == SERIES_WARM_UP ? LARGE_BYTES : SMALL_BYTES;
    struct transport_summary sample;
    uint64_t started;
    int64_t took;

    if (series == SERIES_COLD)
        sleep_for(PAUSE_NS);
    transport_reset(&calibration->sampling);
    started = prof_ticks();
    if (pread(fd, calibration->buffer, size, series * ECHOES + index) != (ssize_t)size)
        return -EIO;
    took = (int64_t)prof_ticks_to_ns(prof_ticks_since(started));
    sample = transport_summarize(&calibration->sampling);
    calibration->caller_ns[series][index] = took;
    calibration->unsampled_ns[series][index] =
        took - calibration->served_ns -
        (int64_t)(sample.request_ns + sample.reply_ns + sample.wake_ns);
    calibration->sampled += sample.samples > 0;
    return 0;
}

static int time_echoes(const void *context)
{
    struct calibration *calibration = (struct calibration *)context;
    int fd = open(calibration->echo_path, O_RDONLY | O_CLOEXEC);
    int err = fd < 0 ? -errno : 0;

    for (unsigned i = 0; !err && i < SERIES_COUNT * ECHOES; i++)
        err = time_echo(calibration, fd, i / ECHOES, i % ECHOES);
    return err;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

/* The mean of the middle half, which a preemption on either side does not move. Sorts `times`. */
static uint64_t typical_ns(int64_t times[ECHOES])
{
    int64_t sum = 0;

    qsort(times, ECHOES, sizeof(times[0]), compare_times);
    for (size_t i = ECHOES / 4; i < ECHOES - ECHOES / 4; i++)
        sum += times[i];
    return (uint64_t)MAX(sum / (ECHOES / 2), 1);
}

static uint64_t unseen_ns(const struct calibration *calibration, enum series series)
{
    int64_t times[ECHOES];

    for (size_t i = 0; i < ECHOES; i++)
        times[i] = calibration->caller_ns[series][i] - calibration->daemon_ns[series][i];
    return typical_ns(times);
}

bool calibration_was_sampled(const struct calibration *calibration)
{
    return calibration->sampled > SERIES_COUNT * ECHOES * 3 / 4;
}

int calibration_run(struct calibration *calibration, const char *echo_path,
                    struct sampler_state *kernel, struct round_trip *trip)
{
    uint64_t small_ns, large_ns;
    int err;

    calibration->echo_path = echo_path;
    calibration->sampling.kernel = kernel;
    transport_set_enabled(&calibration->sampling, true);
    err = visit_mount(time_echoes, calibration);
    transport_set_enabled(&calibration->sampling, false);
    calibration->sampling.kernel = NULL;
    if (err)
        return err;

    small_ns = trip->warm_ns = unseen_ns(calibration, SERIES_WARM);
    large_ns = unseen_ns(calibration, SERIES_LARGE);
    trip->cold_ns = MAX(unseen_ns(calibration, SERIES_COLD), trip->warm_ns);
    if (calibration_was_sampled(calibration)) {
        small_ns = trip->syscall_ns = typical_ns(calibration->unsampled_ns[SERIES_WARM]);
        large_ns = typical_ns(calibration->unsampled_ns[SERIES_LARGE]);
    }
    trip->ns_per_byte = (double)(large_ns - MIN(large_ns, small_ns)) / (LARGE_BYTES - SMALL_BYTES);
    return 0;
}
