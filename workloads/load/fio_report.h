/* The throughput and the latencies in a report of fio, in its format json+. */
#pragma once

#include "prof/histogram.h"
#include "workloads/load/fio_job.h"

struct fio_report {
    struct histogram *latency; /* the caller's, to which each read and write is added */
    uint64_t bytes;            /* read and written */
    double mb_s;               /* over the time in which at least one job was being measured */
    double rounding;           /* the standard error that fio's clock adds to that, as a share */
};

/* `fd` is a file with fio's output for the job's `run_text`. Returns 0 or a negative errno. */
int fio_report_read(struct fio_report *report, const struct fio_job *job, int fd,
                    struct error *error);

/* Takes a struct fio_job. How long it runs if every section lasts its `runtime`; 0 without any. */
double fio_stated_s(const void *job);
