/* Leaving the caller: its process returns only once the mount serves requests, or has failed. */
#pragma once

#include "fs/request/request.h"

/*
 * Forks. The parent waits, and exits with 0 after background_ready() or else with the child's
 * status. The child keeps the terminal until then. Returns 0 in the child, or a negative errno.
 */
int background_begin(void);

/* Closes what was inherited beyond the standard three. Call it before libfuse opens anything. */
void background_shed_descriptors(struct request *req);

/* Lets go of the terminal and of the caller's pipes, and turns to syslog. */
void background_ready(void);
