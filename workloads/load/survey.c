#include "workloads/load/survey.h"

#include "prof/clock.h"
#include "workloads/load/pattern.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SMALL_BYTES    UINT64_C(4096)
#define LARGE_BYTES    (UINT64_C(1) << 20)
#define MIN_FILE_BYTES (4 * LARGE_BYTES)
#define MAX_FILE_BYTES (1024 * LARGE_BYTES)
#define DEEP_QUEUE     32

struct step {
    const char *what;
    bool writes;
    uint64_t size;
    bool is_random;
    bool syncs;
    unsigned threads;
};

struct scratch_file {
    int fd;
    uint64_t limit;
    uint64_t size; /* written so far; the first step, which has one thread, grows it */
};

struct runner {
    pthread_t thread;
    const struct step *step;
    struct scratch_file *file;
    uint64_t warm_at_ns; /* caches and credit have run out by then */
    uint64_t end_at_ns;
    uint64_t random;
    uint64_t position;
    uint64_t *buffer;
    double per_second;
    int err;
};

static int transfer(struct runner *runner)
{
    const struct step *step = runner->step;
    struct scratch_file *file = runner->file;
    uint64_t offset = runner->position % (step->writes ? file->limit : file->size);
    ssize_t done;

    if (step->is_random)
        offset = random_next(&runner->random) % (file->size / step->size) * step->size;
    runner->position += step->size;
    if (step->writes)
        done = pwrite(file->fd, runner->buffer, step->size, (off_t)offset);
    else
        done = pread(file->fd, runner->buffer, step->size, (off_t)offset);
    if (done < 0 || (step->syncs && fdatasync(file->fd) != 0))
        return -errno;
    if (done != (ssize_t)step->size)
        return step->writes ? -ENOSPC : -EIO;
    if (offset + step->size > file->size)
        file->size = offset + step->size;
    return 0;
}

static void *run(void *argument)
{
    struct runner *runner = argument;
    uint64_t count = 0, counted_from = 0, now = 0;

    runner->buffer = aligned_alloc(SMALL_BYTES, runner->step->size);
    runner->err = runner->buffer ? 0 : -ENOMEM;
    /* Incompressible, for filesystems that would notice. */
    for (size_t i = 0; runner->buffer && i < runner->step->size / sizeof(uint64_t); i++)
        runner->buffer[i] = random_next(&runner->random);
    while (!runner->err && (now < runner->end_at_ns || count == 0)) {
        runner->err = transfer(runner);
        now = monotonic_ns();
        count += counted_from != 0;
        if (!counted_from && now >= runner->warm_at_ns)
            counted_from = now;
    }
    runner->per_second = (double)count * 1e9 / (double)MAX(now - counted_from, 1U);
    free(runner->buffer);
    return NULL;
}

static int measure(struct scratch_file *file, const struct step *step, uint64_t step_ms,
                   double *per_second)
{
    const uint64_t now = monotonic_ns(), step_ns = step_ms * 1000000;
    struct runner runners[DEEP_QUEUE];
    unsigned started = 0;
    int err = 0;

    while (!err && started < step->threads) {
        runners[started] = (struct runner){.step = step,
                                           .file = file,
                                           .warm_at_ns = now + step_ns / 4,
                                           .end_at_ns = now + step_ns,
                                           .random = now + started};
        err = -pthread_create(&runners[started].thread, NULL, run, &runners[started]);
        started += !err;
    }
    *per_second = 0;
    for (unsigned i = 0; i < started; i++) {
        pthread_join(runners[i].thread, NULL);
        *per_second += runners[i].per_second;
        err = err ? err : runners[i].err;
    }
    return err || fdatasync(file->fd) == 0 ? err : -errno;
}

static int open_scratch(const char *directory, struct scratch_file *file)
{
    struct statvfs filesystem;
    char *path;

    if (statvfs(directory, &filesystem) != 0)
        return -errno;
    file->limit = MIN(filesystem.f_bavail * filesystem.f_frsize / 2, MAX_FILE_BYTES) / LARGE_BYTES *
                  LARGE_BYTES;
    if (file->limit < MIN_FILE_BYTES)
        return -ENOSPC;
    if (asprintf(&path, "%s/.measfs-calibrate-XXXXXX", directory) < 0)
        return -ENOMEM;
    file->fd = mkostemp(path, O_CLOEXEC);
    if (file->fd < 0)
        file->fd = -errno;
    else
        unlink(path);
    free(path);
    if (file->fd < 0)
        return file->fd;
    return fcntl(file->fd, F_SETFL, O_DIRECT) == 0 ? 0 : -EOPNOTSUPP;
}

enum {
    SEQUENTIAL_WRITE,
    SEQUENTIAL_READ,
    ONE_READ,
    DEEP_READ,
    ONE_WRITE,
    DEEP_WRITE,
    SYNCED_WRITE
};

static const struct step steps[SURVEY_STEPS] = {
    [SEQUENTIAL_WRITE] = {"sequential writes", true, LARGE_BYTES, false, false, 1},
    [SEQUENTIAL_READ] = {"sequential reads", false, LARGE_BYTES, false, false, 1},
    [ONE_READ] = {"random reads, one at a time", false, SMALL_BYTES, true, false, 1},
    [DEEP_READ] = {"random reads, 32 at a time", false, SMALL_BYTES, true, false, DEEP_QUEUE},
    [ONE_WRITE] = {"random writes, one at a time", true, SMALL_BYTES, true, false, 1},
    [DEEP_WRITE] = {"random writes, 32 at a time", true, SMALL_BYTES, true, false, DEEP_QUEUE},
    [SYNCED_WRITE] = {"writes with a flush", true, SMALL_BYTES, true, true, 1},
};

static double rounded(double value)
{
    return round(value * 10) / 10;
}

/* A latency is what one small transfer takes beyond moving its bytes. */
static void derive(const double per_second[SURVEY_STEPS], struct device_profile *profile)
{
    const double read_mb_s = fmax(per_second[SEQUENTIAL_READ] * LARGE_BYTES / 1e6, 0.1);
    const double write_mb_s = fmax(per_second[SEQUENTIAL_WRITE] * LARGE_BYTES / 1e6, 0.1);

    *profile = (struct device_profile){
        .read_mb_s = rounded(read_mb_s),
        .write_mb_s = rounded(write_mb_s),
        .read_latency_us = rounded(fmax(1e6 / per_second[ONE_READ] - SMALL_BYTES / read_mb_s, 0)),
        .write_latency_us =
            rounded(fmax(1e6 / per_second[ONE_WRITE] - SMALL_BYTES / write_mb_s, 0)),
        .write_iops = ceil(fmax(per_second[DEEP_WRITE], per_second[ONE_WRITE])),
        .channels = fmin(fmax(round(per_second[DEEP_READ] / per_second[ONE_READ]), 1), DEEP_QUEUE),
        /* Only a throttle gives all its bandwidth to one small read at a time. */
        .burst_bytes = per_second[ONE_READ] * SMALL_BYTES / 1e6 > 0.8 * read_mb_s ? LARGE_BYTES : 0,
        .read_ahead_bytes = 2 * LARGE_BYTES,
        .write_cache_bytes = LARGE_BYTES,
        .host_cache_bytes = 256 * LARGE_BYTES,
        .flush_us = rounded(fmax(1e6 / per_second[SYNCED_WRITE] - 1e6 / per_second[ONE_WRITE], 0)),
    };
}

int survey_device(const char *directory, uint64_t step_ms, survey_listener *listen,
                  struct device_profile *profile)
{
    struct scratch_file file = {.fd = -1};
    double per_second[SURVEY_STEPS];
    int err = open_scratch(directory, &file);

    for (unsigned i = 0; !err && i < SURVEY_STEPS; i++) {
        listen(i, steps[i].what);
        err = measure(&file, &steps[i], step_ms, &per_second[i]);
    }
    if (file.fd >= 0)
        close(file.fd);
    if (!err)
        derive(per_second, profile);
    return err;
}
