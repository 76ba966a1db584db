#include "fs/observe/spool.h"

#include "prof/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BUFFER_BYTES ((size_t)8 << 20)

/* Needs the lock. */
static bool append(struct spool *spool, const void *item, size_t size)
{
    if (spool->size + size > BUFFER_BYTES)
        return false;
    memcpy(spool->bytes + spool->size, item, size);
    spool->size += size;
    return true;
}

int spool_open(struct spool *spool, const char *heading)
{
    int err = -EBUSY;

    pthread_mutex_lock(&spool->lock);
    if (!spool->is_open) {
        spool->bytes = malloc(BUFFER_BYTES);
        spool->size = spool->taken = spool->dropped = 0;
        spool->opened_ticks = prof_ticks();
        spool->is_open = spool->bytes && append(spool, heading, strlen(heading));
        err = spool->is_open ? 0 : -ENOMEM;
    }
    pthread_mutex_unlock(&spool->lock);
    return err;
}

void spool_close(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    spool->is_open = false;
    free(spool->bytes);
    spool->bytes = NULL;
    pthread_mutex_unlock(&spool->lock);
}

void spool_put(struct spool *spool, const void *item, size_t size)
{
    pthread_mutex_lock(&spool->lock);
    if (spool->is_open && !(item && append(spool, item, size)))
        spool->dropped++;
    pthread_mutex_unlock(&spool->lock);
}

void spool_report_drops(struct spool *spool)
{
    char line[64];

    pthread_mutex_lock(&spool->lock);
    if (spool->dropped &&
        append(spool, line,
               (size_t)snprintf(line, sizeof(line), "# dropped %ju\n", (uintmax_t)spool->dropped)))
        spool->dropped = 0;
    pthread_mutex_unlock(&spool->lock);
}

size_t spool_take(struct spool *spool, void *into, size_t size)
{
    pthread_mutex_lock(&spool->lock);
    size = MIN(size, spool->size - spool->taken);
    memcpy(into, spool->bytes + spool->taken, size);
    spool->taken += size;
    if (spool->taken > spool->size / 2) {
        memmove(spool->bytes, spool->bytes + spool->taken, spool->size - spool->taken);
        spool->size -= spool->taken;
        spool->taken = 0;
    }
    pthread_mutex_unlock(&spool->lock);
    return size;
}

uint64_t spool_ns_at(const struct spool *spool, uint64_t ticks)
{
    const uint64_t opened = spool->opened_ticks;

    return prof_ticks_to_ns(ticks - MIN(ticks, opened));
}
