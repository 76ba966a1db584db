/* The encryption switch of a file or directory. Failures are negative errnos. */
#pragma once

#include "fs/ops/policy.h"

/* Returns the enum format that a file has, or that a directory gives to new files. */
int switch_read(struct mount *mount, const struct held *target);

/* Converts a file or sets a directory's policy, durably. For the owner and root only. */
int switch_set(fuse_req_t req, const struct held *target, enum policy policy);
