#include "workloads/load/survey.h"

#include "workloads/load/worker.h"

#include <math.h>
#include <stdlib.h>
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

struct survey {
    const struct step *step;
    int fd;         /* of the scratch file */
    uint64_t limit; /* of its size */
    uint64_t size;  /* written so far; the first step, which has one thread, grows it */
};

static int transfer(struct worker *worker, struct survey *survey, uint64_t number)
{
    const struct step *step = survey->step;
    uint64_t offset = number * step->size % (step->writes ? survey->limit : survey->size);
    ssize_t done;

    if (step->is_random)
        offset = worker_pick(worker, survey->size / step->size) * step->size;
    if (step->writes)
        done = pwrite(survey->fd, worker->buffer->bytes, step->size, (off_t)offset);
    else
        done = pread(survey->fd, worker->buffer->bytes, step->size, (off_t)offset);
    if (done < 0 || (step->syncs && fdatasync(survey->fd) != 0))
        return -errno;
    if (done != (ssize_t)step->size)
        return step->writes ? -ENOSPC : -EIO;
    if (offset + step->size > survey->size)
        survey->size = offset + step->size;
    return 0;
}

/* The first quarter of a step is not counted, so that caches and credit have run out. */
static int probe(struct worker *worker)
{
    const uint64_t started_ns = worker->meter.started_ns, step_ns = worker->job->duration_ns;
    uint64_t count = 0, counted_from = 0, now = 0;
    int err = 0;

    pattern_fill(worker->pattern, worker->buffer, worker->index, 0, worker->block);
    for (uint64_t number = 0; !err && (now < started_ns + step_ns || count == 0); number++) {
        err = transfer(worker, worker->job->context, number);
        now = monotonic_ns();
        count += counted_from != 0;
        if (!counted_from && now >= started_ns + step_ns / 4)
            counted_from = now;
    }
    worker->shift.report.rate =
        (double)(count * worker->block) * 1e3 / (double)MAX(now - counted_from, 1U);
    return err;
}

static int measure(struct survey *survey, const char *directory, uint64_t step_ms,
                   double *per_second)
{
    const struct job job = {
        .workload = &(struct workload){.run = probe},
        .parameters = {.block_size = survey->step->size, .threads = survey->step->threads},
        .duration_ns = step_ms * NS_PER_MS,
        .seed = monotonic_ns(),
        .context = survey,
    };
    struct pass_outcome outcome;
    const int err = job_run(&job, directory, &outcome);

    *per_second = outcome.report.rate * 1e6 / (double)survey->step->size;
    return err ? err : errno_unless(fdatasync(survey->fd) == 0);
}

static int open_scratch(const char *directory, struct survey *survey)
{
    struct statvfs filesystem;
    struct path path;

    if (statvfs(directory, &filesystem) != 0)
        return -errno;
    survey->limit = MIN(filesystem.f_bavail * filesystem.f_frsize / 2, MAX_FILE_BYTES) /
                    LARGE_BYTES * LARGE_BYTES;
    if (survey->limit < MIN_FILE_BYTES)
        return -ENOSPC;
    snprintf(path.text, sizeof(path.text), "%s/.measfs-calibrate-XXXXXX", directory);
    survey->fd = mkostemp(path.text, O_CLOEXEC);
    if (survey->fd < 0)
        return -errno;
    unlink(path.text);
    return fcntl(survey->fd, F_SETFL, O_DIRECT) == 0 ? 0 : -EOPNOTSUPP;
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
    struct survey survey = {.fd = -1};
    double per_second[STEPS];
    int err = open_scratch(directory, &survey);

    for (unsigned i = 0; !err && i < STEPS; i++) {
        fprintf(progress, "%u/%d %s\n", i + 1, STEPS, steps[i].what);
        survey.step = &steps[i];
        err = measure(&survey, directory, step_ms, &per_second[i]);
    }
    err = close_after(survey.fd, err);
    if (err == -EOPNOTSUPP)
        return fail(error, err, "%s: its filesystem does not support O_DIRECT", directory);
    if (err)
        return fail_errno(error, err, "%s", directory);
    derive(per_second, profile);
    return 0;
}
