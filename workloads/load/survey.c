#include "workloads/load/survey.h"

#include "base/clock.h"
#include "workloads/files.h"
#include "workloads/load/pattern.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#define SMALL_BYTES    (4 * KIB)
#define LARGE_BYTES    MIB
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

struct prober {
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

static int transfer(struct prober *prober)
{
    const struct step *step = prober->step;
    struct scratch_file *file = prober->file;
    uint64_t offset = prober->position % (step->writes ? file->limit : file->size);
    ssize_t done;

    if (step->is_random)
        offset = random_next(&prober->random) % (file->size / step->size) * step->size;
    prober->position += step->size;
    if (step->writes)
        done = pwrite(file->fd, prober->buffer, step->size, (off_t)offset);
    else
        done = pread(file->fd, prober->buffer, step->size, (off_t)offset);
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
    struct prober *prober = argument;
    uint64_t count = 0, counted_from = 0, now = 0;

    prober->buffer = aligned_alloc(SMALL_BYTES, prober->step->size);
    prober->err = prober->buffer ? 0 : -ENOMEM;
    /* Incompressible, for filesystems that would notice. */
    for (size_t i = 0; prober->buffer && i < prober->step->size / sizeof(uint64_t); i++)
        prober->buffer[i] = random_next(&prober->random);
    while (!prober->err && (now < prober->end_at_ns || count == 0)) {
        prober->err = transfer(prober);
        now = monotonic_ns();
        count += counted_from != 0;
        if (!counted_from && now >= prober->warm_at_ns)
            counted_from = now;
    }
    prober->per_second = (double)count * 1e9 / (double)MAX(now - counted_from, 1U);
    free(prober->buffer);
    return NULL;
}

static int measure(struct scratch_file *file, const struct step *step, uint64_t step_ms,
                   double *per_second)
{
    const uint64_t now = monotonic_ns(), step_ns = step_ms * NS_PER_MS;
    struct prober probers[DEEP_QUEUE];
    unsigned started = 0;
    int err = 0;

    while (!err && started < step->threads) {
        probers[started] = (struct prober){.step = step,
                                           .file = file,
                                           .warm_at_ns = now + step_ns / 4,
                                           .end_at_ns = now + step_ns,
                                           .random = now + started};
        err = -pthread_create(&probers[started].thread, NULL, run, &probers[started]);
        started += !err;
    }
    *per_second = 0;
    for (unsigned i = 0; i < started; i++) {
        pthread_join(probers[i].thread, NULL);
        *per_second += probers[i].per_second;
        err = err ? err : probers[i].err;
    }
    return err || fdatasync(file->fd) == 0 ? err : -errno;
}

static int open_scratch(const char *directory, struct scratch_file *file)
{
    struct statvfs filesystem;
    struct path path;

    if (statvfs(directory, &filesystem) != 0)
        return -errno;
    file->limit = MIN(filesystem.f_bavail * filesystem.f_frsize / 2, MAX_FILE_BYTES) / LARGE_BYTES *
                  LARGE_BYTES;
    if (file->limit < MIN_FILE_BYTES)
        return -ENOSPC;
    snprintf(path.text, sizeof(path.text), "%s/.measfs-calibrate-XXXXXX", directory);
    file->fd = mkostemp(path.text, O_CLOEXEC);
    if (file->fd < 0)
        return -errno;
    unlink(path.text);
    return fcntl(file->fd, F_SETFL, O_DIRECT) == 0 ? 0 : -EOPNOTSUPP;
}

enum {
    SEQUENTIAL_WRITE,
    SEQUENTIAL_READ,
    ONE_READ,
    DEEP_READ,
    ONE_WRITE,
    DEEP_WRITE,
    SYNCED_WRITE,
    STEPS,
};

static const struct step steps[STEPS] = {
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
static void derive(const double per_second[STEPS], struct device_profile *profile)
{
    const double read_mb_s = fmax(per_second[SEQUENTIAL_READ] * LARGE_BYTES / 1e6, 0.1);
    const double write_mb_s = fmax(per_second[SEQUENTIAL_WRITE] * LARGE_BYTES / 1e6, 0.1);

    *profile = (struct device_profile){
        .name = "calibrated",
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

int survey_device(const char *directory, uint64_t step_ms, FILE *progress,
                  struct device_profile *profile, struct error *error)
{
    struct scratch_file file = {.fd = -1};
    double per_second[STEPS];
    int err = open_scratch(directory, &file);

    for (unsigned i = 0; !err && i < STEPS; i++) {
        fprintf(progress, "%u/%d %s\n", i + 1, STEPS, steps[i].what);
        err = measure(&file, &steps[i], step_ms, &per_second[i]);
    }
    err = close_after(file.fd, err);
    if (err == -EOPNOTSUPP)
        return fail(error, err, "%s: its filesystem does not support O_DIRECT", directory);
    if (err)
        return fail_errno(error, err, "%s", directory);
    derive(per_second, profile);
    return 0;
}
