#include "fs/mount/calibration.h"

#include "fs/mount/visitor.h"
#include "prof/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define WARM_UP_SAMPLES 32

/* Shared with the visiting process. */
struct calibration {
    const char *echo_path;
    uint64_t caller_ticks[CALIBRATION_SAMPLES];
    _Atomic uint64_t daemon_ticks[CALIBRATION_SAMPLES];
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

void calibration_note_echo(struct calibration *calibration, uint64_t offset, uint64_t ticks)
{
    if (offset < CALIBRATION_SAMPLES)
        calibration->daemon_ticks[offset] = ticks;
}

static int time_echoes(const void *context)
{
    struct calibration *calibration = (struct calibration *)context;
    _Alignas(CALIBRATION_READ_BYTES) char buffer[CALIBRATION_READ_BYTES];
    int fd = open(calibration->echo_path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    for (off_t i = 0; i < CALIBRATION_SAMPLES; i++) {
        uint64_t started = prof_ticks();

        if (pread(fd, buffer, sizeof(buffer), i) != sizeof(buffer))
            return -EIO;
        calibration->caller_ticks[i] = prof_ticks_since(started);
    }
    return 0;
}

static int compare_ticks(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

/* The mean of the middle half, which a preemption on either side does not move. */
int64_t calibration_run(struct calibration *calibration, const char *echo_path)
{
    enum {
        COUNT = CALIBRATION_SAMPLES - WARM_UP_SAMPLES
    };
    int64_t unseen[COUNT], sum = 0;
    int err;

    calibration->echo_path = echo_path;
    err = visit_mount(time_echoes, calibration);
    if (err)
        return err;
    for (size_t i = 0; i < COUNT; i++)
        unseen[i] = (int64_t)calibration->caller_ticks[WARM_UP_SAMPLES + i] -
                    (int64_t)calibration->daemon_ticks[WARM_UP_SAMPLES + i];
    qsort(unseen, COUNT, sizeof(unseen[0]), compare_ticks);
    for (size_t i = COUNT / 4; i < COUNT - COUNT / 4; i++)
        sum += unseen[i];
    return (int64_t)prof_ticks_to_ns((uint64_t)MAX(sum / (COUNT / 2), 0));
}
