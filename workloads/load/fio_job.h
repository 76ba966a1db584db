/*
 * A user's fio job file, made fit for comparing sides: it works in the side's own directory, on
 * files that hold real data, and leaves the caches as it finds them.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

#define FIO_MAX_SECTIONS 256

/* What decides when the jobs of one section run. fio's report gives only how long they ran. */
struct fio_section {
    char name[128];
    char waits_for[128]; /* the name of other sections, or "" */
    bool waits_for_all;  /* those before it, and those after it wait with it */
    double delay_ms;     /* from the start of the whole run */
    double ramp_ms;
    double runtime_ms; /* after which it ends at the latest; 0 if that is not known */
    bool reads;
    bool has_rate;        /* or a time to think */
    bool names_its_files; /* which other sections may then share */
};

struct fio_job {
    char *layout_text; /* for fio --create_only */
    char *run_text;    /* in its report, each job's "desc" is the index of its section */
    char *cached_text; /* the same, but never with O_DIRECT */
    size_t section_count;
    struct fio_section sections[FIO_MAX_SECTIONS];
};

/* The error names the file and the line. */
int fio_job_load(struct fio_job **out, const char *path, struct error *error);

/* Takes a struct fio_job. Whether each of its sections has a rate. */
bool fio_states_its_pace(const void *job);

/* Takes a struct fio_job, or NULL. */
void fio_job_free(void *job);
