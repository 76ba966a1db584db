#include "workloads/load/fio_report.h"

#include "base/json.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* fio counts whole milliseconds, so in a shorter job its clock would hide a cost of 5%. */
#define MIN_JOB_MS 20

/* When a section's jobs were measured, from the start of the run. */
struct period {
    double from_ms;
    double to_ms;
};

/* fio's notes come before the report. */
static json_t *load_report(int fd)
{
    char byte = 0;
    off_t start = 0;

    while (pread(fd, &byte, 1, start) == 1 && byte != '{')
        start++;
    return lseek(fd, start, SEEK_SET) == start ? json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL)
                                               : NULL;
}

/* Moves each period, which begins at 0, to where fio's rules for starting a job put it. */
static void schedule(const struct fio_job *job, struct period *periods)
{
    double barrier_ms = 0;

    for (size_t i = 0; i < job->section_count; i++) {
        const struct fio_section *section = &job->sections[i];
        double start_ms = section->delay_ms;

        for (size_t earlier = 0; earlier < i; earlier++) {
            if (section->waits_for_all)
                barrier_ms = fmax(barrier_ms, periods[earlier].to_ms);
            if (strcmp(section->waits_for, job->sections[earlier].name) == 0)
                start_ms = fmax(start_ms, periods[earlier].to_ms);
        }
        periods[i].from_ms = fmax(start_ms, barrier_ms) + section->ramp_ms;
        periods[i].to_ms += periods[i].from_ms;
    }
}

static int by_start(const void *left, const void *right)
{
    const struct period *a = left, *b = right;

    return (a->from_ms > b->from_ms) - (a->from_ms < b->from_ms);
}

static double covered_ms(struct period *periods, size_t count)
{
    double covered = 0, reached = 0;

    qsort(periods, count, sizeof(*periods), by_start);
    for (size_t i = 0; i < count; i++) {
        covered += fmax(periods[i].to_ms - fmax(periods[i].from_ms, reached), 0);
        reached = fmax(reached, periods[i].to_ms);
    }
    return covered;
}

/* fio has these for the completion latency, or with lat_percentiles for the whole. */
static void add_latencies(struct histogram *latency, const json_t *direction)
{
    json_t *bins = json_object_get(json_object_get(direction, "lat_ns"), "bins"), *count;
    const char *key;
    uint64_t ns;

    if (!bins)
        bins = json_object_get(json_object_get(direction, "clat_ns"), "bins");
    json_object_foreach(bins, key, count)
    {
        for (json_int_t left = text_to_number(key, 0, UINT64_MAX, &ns) ? json_integer_value(count)
                                                                       : 0;
             left > 0; left--)
            histogram_add(latency, ns);
    }
}

double fio_stated_s(const void *job)
{
    const struct fio_job *own = job;
    struct period periods[FIO_MAX_SECTIONS];
    double end_ms = 0;

    for (size_t i = 0; i < own->section_count; i++)
        periods[i] = (struct period){0, own->sections[i].runtime_ms};
    schedule(own, periods);
    for (size_t i = 0; i < own->section_count; i++)
        end_ms = fmax(end_ms, periods[i].to_ms);
    return end_ms / 1e3;
}

int fio_report_read(struct fio_report *report, const struct fio_job *job, int fd,
                    struct error *error)
{
    json_t *root = load_report(fd);
    const json_t *rows = json_object_get(root, "jobs");
    struct period periods[FIO_MAX_SECTIONS] = {{0}};
    double ms;

    for (size_t i = 0; i < 2 * json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i / 2);
        const json_t *direction = json_object_get(row, i % 2 ? "write" : "read");
        const char *description = json_string_value(json_object_get(row, "desc"));
        uint64_t section;

        if (!description || !text_to_number(description, 0, job->section_count - 1, &section))
            continue;
        report->bytes += count_at(direction, "io_bytes");
        add_latencies(report->latency, direction);
        /* A job that verifies its writes reads after them, and then took the time of both. */
        periods[section].to_ms = fmax(periods[section].to_ms, fmax(number_at(direction, "runtime"),
                                                                   number_at(row, "job_runtime")));
    }
    json_decref(root);
    schedule(job, periods);
    ms = covered_ms(periods, job->section_count);
    if (!report->bytes)
        return fail(error, -ENODATA, "fio reported no bytes that it read or wrote");
    if (ms < MIN_JOB_MS)
        return fail(
            error, -ERANGE,
            "the job is too short: it ran for %.0f ms, and fio counts whole milliseconds. Let it "
            "run for %d ms at least, with a larger size, or with time_based and runtime",
            ms, MIN_JOB_MS);
    report->mb_s = (double)report->bytes / 1e3 / ms;
    report->rounding = 1 / sqrt(12) / ms;
    return 0;
}
