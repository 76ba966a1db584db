/* Whether a directory can be covered by a mount that shows the same files. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct cover {
    int dir_fd;         /* of the tree to be covered. It may be O_PATH */
    const char *path;   /* of the same, for messages */
    dev_t device;       /* of a mount that covers it by now and must be sent no request, or 0 */
    bool shares_output; /* a file can be appended to both under the mount and through it */
};

/*
 * Returns -EBUSY, and names the program and the file, if anything in the tree is in use. `*user` is
 * then that program, if it is known. The time grows with the number of files.
 */
int refuse_if_in_use(const struct cover *cover, pid_t *user, struct error *error);
