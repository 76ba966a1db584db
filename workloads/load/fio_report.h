/* The throughput in a JSON report of fio. */
#pragma once

#include "workloads/load/fio_job.h"

/*
 * All bytes read and written, over the time in which at least one job was being measured. `fd` is a
 * file with fio's output for the job's `run_text`. Returns 0 if that has no report.
 */
double fio_report_mb_s(const struct fio_job *job, int fd);
