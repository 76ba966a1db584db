/* Running a user's program, with what it prints kept for an error or a figure. */
#pragma once

#include "base/process.h"
#include "base/text.h"

/* What a program fails with if it ran, and did not exit with 0. */
#define PROGRAM_FAILED (-ECHILD)

/* Only so much of the end of its output is kept. */
#define TRANSCRIPT_BYTES ((size_t)4 << 20)

/* Standard output and standard error, as they were written. */
struct transcript {
    struct text end;
    size_t printed_bytes; /* in all */
    void *mapping;
};

/*
 * Returns when the program has ended, or has been ended because `*stop` was set. Its standard
 * output goes to the transcript too, unless `setup` names a descriptor or `drops_output`. The error
 * gives its status and its last lines. Whatever this returns, release the transcript.
 */
int program_run(struct process_setup setup, bool drops_output, const atomic_bool *stop,
                struct transcript *transcript, struct error *error);
void transcript_release(struct transcript *transcript);
