#include "workloads/load/fio_report.h"

#include "base/json.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

double fio_report_mb_s(const struct fio_job *job, int fd)
{
    json_t *report = load_report(fd);
    const json_t *rows = json_object_get(report, "jobs");
    struct period periods[FIO_MAX_SECTIONS] = {{0}};
    double bytes = 0;

    for (size_t i = 0; i < 2 * json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i / 2);
        const json_t *direction = json_object_get(row, i % 2 ? "write" : "read");
        const char *description = json_string_value(json_object_get(row, "desc"));
        uint64_t section;

        if (!description || !text_to_number(description, 0, job->section_count - 1, &section))
            continue;
        bytes += number_at(direction, "io_bytes");
        periods[section].to_ms = fmax(periods[section].to_ms, number_at(direction, "runtime"));
    }
    json_decref(report);
    schedule(job, periods);
    return bytes / 1e3 / fmax(covered_ms(periods, job->section_count), 1);
}
