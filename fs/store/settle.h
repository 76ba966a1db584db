/* Finishing one conversion that a crash has interrupted. Private to fs/store/. */
#pragma once

#include "fs/store/staging.h"

/*
 * Brings the file at `fd`, which may be O_PATH, to one side of the conversion or the other, after
 * which it no longer needs the image. Returns 0 or a negative errno.
 */
int settle_conversion(struct request *req, struct staged *staged, int fd);
