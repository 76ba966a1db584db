/* Whether a directory can be covered by a mount that shows the same files. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/*
 * Returns -EBUSY, and names the program and the file, if anything in the tree at `dir_fd` is in
 * use. `dir_fd` may be O_PATH, and `path` is for messages. `covering` is the device of a mount that
 * covers it by now and must be sent no request, or 0. The time grows with the number of files.
 */
int refuse_if_in_use(int dir_fd, const char *path, dev_t covering, struct error *error);
