#include "fs/mount/outbox.h"

#include "prof/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BUFFER_BYTES ((size_t)8 << 20)

/* Needs the lock. */
static bool append(struct outbox *outbox, const void *item, size_t size)
{
    if (outbox->size + size > BUFFER_BYTES)
        return false;
    memcpy(outbox->bytes + outbox->size, item, size);
    outbox->size += size;
    return true;
}

int outbox_open(struct outbox *outbox, const char *heading)
{
    int err = -EBUSY;

    pthread_mutex_lock(&outbox->lock);
    if (!outbox->is_open) {
        outbox->bytes = malloc(BUFFER_BYTES);
        outbox->size = outbox->taken = outbox->dropped = 0;
        outbox->opened_ticks = prof_ticks();
        outbox->is_open = outbox->bytes && append(outbox, heading, strlen(heading));
        err = outbox->is_open ? 0 : -ENOMEM;
    }
    pthread_mutex_unlock(&outbox->lock);
    return err;
}

void outbox_close(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    outbox->is_open = false;
    free(outbox->bytes);
    outbox->bytes = NULL;
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_put(struct outbox *outbox, const void *item, size_t size)
{
    pthread_mutex_lock(&outbox->lock);
    if (outbox->is_open && !(item && append(outbox, item, size)))
        outbox->dropped++;
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_report_drops(struct outbox *outbox)
{
    char line[64];

    pthread_mutex_lock(&outbox->lock);
    if (outbox->dropped &&
        append(outbox, line,
               (size_t)snprintf(line, sizeof(line), "# dropped %ju\n", (uintmax_t)outbox->dropped)))
        outbox->dropped = 0;
    pthread_mutex_unlock(&outbox->lock);
}

size_t outbox_take(struct outbox *outbox, void *into, size_t size)
{
    pthread_mutex_lock(&outbox->lock);
    size = MIN(size, outbox->size - outbox->taken);
    memcpy(into, outbox->bytes + outbox->taken, size);
    outbox->taken += size;
    if (outbox->taken > outbox->size / 2) {
        memmove(outbox->bytes, outbox->bytes + outbox->taken, outbox->size - outbox->taken);
        outbox->size -= outbox->taken;
        outbox->taken = 0;
    }
    pthread_mutex_unlock(&outbox->lock);
    return size;
}

uint64_t outbox_ns_at(const struct outbox *outbox, uint64_t ticks)
{
    const uint64_t opened = outbox->opened_ticks;

    return prof_ticks_to_ns(ticks - MIN(ticks, opened));
}
