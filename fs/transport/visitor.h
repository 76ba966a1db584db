/*
 * Lets the daemon use its own mount, from a child process. A thread would not do: if the daemon
 * were killed while that thread waited for an answer, the process could never exit.
 */
#pragma once

/* Runs between fork() and _exit() of a threaded process, so it may make system calls only. */
typedef int visit_function(const void *context);

/* Returns 0 if the function did, else a negative errno. It inherits no descriptor. */
int visit_mount(visit_function *visit, const void *context);
