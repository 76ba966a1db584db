/* The encryption switch of a file or directory. Failures are negative errnos. */
#pragma once

#include "fs/ops/policy.h"

/* Yields the format that a file has, or that a directory gives to new files. */
int switch_read(struct operation *op, const struct held *target, const struct format **format);

/* Converts a file or sets a directory's policy, durably. For the owner and root only. */
int switch_set(struct operation *op, const struct held *target, enum policy policy);

/* Converts a file to the newest version of its format, in the same way. */
int switch_upgrade(struct operation *op, const struct held *target);
