#include "fs/util/scratch.h"

#include <stdlib.h>

static _Thread_local uint8_t *buffers[SCRATCH_USES];

uint8_t *scratch(enum scratch_use use)
{
    if (!buffers[use])
        buffers[use] = aligned_alloc(IO_ALIGNMENT, SCRATCH_BYTES);
    return buffers[use];
}

void scratch_thread_cleanup(void)
{
    for (size_t use = 0; use < SCRATCH_USES; use++) {
        free(buffers[use]);
        buffers[use] = NULL;
    }
}
