/* Converting many files in one request; see BATCH_XATTR. */
#pragma once

#include "fs/ops/operation.h"

/* Returns 0, -EINVAL for a bad value, or -EOPNOTSUPP where a batch is not possible. */
int batch_convert(struct operation *op);
