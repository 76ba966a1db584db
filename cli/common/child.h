/* A command of the user's, which keeps our terminal and environment. */
#pragma once

#include <sys/types.h>

/* Its standard output goes to `output_fd`. Returns its pid or a negative errno. */
pid_t child_start(char **argv, int output_fd);

/*
 * Runs it to its end, and returns its status as a shell would. Meanwhile the terminal's signals
 * reach it alone, and SIGTERM and SIGHUP are passed on.
 */
int child_run(char **argv);
