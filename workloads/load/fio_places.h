/*
 * Keeps a fio job in the directory that is measured. fio opens whatever a job names, be it a disk,
 * so each way of naming a place is checked before fio runs. Both return 0 or -EINVAL.
 */
#pragma once

#include "base/error.h"

/* A job's name, from its heading or its option, is also what its files are called by default. */
int fio_check_job_name(const char *name, struct error *error);

int fio_check_option(const char *key, const char *value, struct error *error);
