/* The directories in which measfs keeps things for a user, by the XDG rules. */
#pragma once

#include "fs/request/request.h"

#include <limits.h>

/*
 * Sets `directory` to `name` in the directory that `variable` names, or else in `in_home`. It is
 * empty if the user has no home, or the path is too long.
 */
void user_dir_locate(char directory[PATH_MAX], const char *variable, const char *in_home,
                     const char *name);

/* Like mkdir -p, and durable. Returns an O_PATH descriptor or a negative errno. */
int user_dir_make(struct request *req, const char *directory);
