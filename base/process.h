/* Running other programs. Failures are negative errnos. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/* A descriptor of 0 asks for the default. */
struct process_setup {
    const char *const *argv;        /* the first is looked for in PATH */
    const char *directory;          /* NULL for ours */
    const char *const *environment; /* NAME=VALUE to add to ours, up to a NULL; may be NULL */
    int input_fd;
    int output_fd;
    int error_fd; /* by default ours */

    /*
     * A command of the user's shares our terminal, and by default our input and output. Any other
     * has /dev/null for those, is out of reach of Ctrl-C in its own process group, and ends with
     * us.
     */
    bool is_users;
};

/* Returns the child's pid once the program runs. It starts with no signal blocked. */
pid_t process_start(const struct process_setup *setup);

/* What a shell adds to the number of the signal that ended a process. */
#define PROCESS_SIGNALLED 128

/* Returns its exit status as a shell would. Ends its group once `*stop` is set, unless NULL. */
int process_wait(pid_t child, const atomic_bool *stop);

/* Waits until the child has ended, or for so long. */
bool process_ends_within(pid_t child, int milliseconds);

/* Whether the child has ended, so that process_wait() would return at once. */
bool process_has_ended(pid_t child);

struct process_name {
    char text[64];
};

/* As ps shows it, or empty if that process cannot be seen. */
struct process_name process_name(pid_t process);
