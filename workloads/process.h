/* Child processes. Failures are negative errnos. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

struct process_setup {
    const char *const *argv; /* the first is looked for in PATH */
    const char *directory;   /* NULL for ours */
    int input_fd;            /* 0 for /dev/null, as for the next */
    int output_fd;
    int error_fd; /* 0 for ours */
};

/* The child has a process group of its own, so Ctrl-C does not reach it, and ends when we do. */
pid_t process_start(const struct process_setup *setup);

/* Returns its exit status, or 128 plus a signal's number. Ends its group once `*stop` is set. */
int process_wait(pid_t child, const atomic_bool *stop);
