#include "fs/observe/spool.h"

#include "prof/clock.h"

#include <ctype.h>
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
        spool->heading = heading;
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

/* Needs the lock. */
static size_t size_to_take(const struct spool *spool, size_t room)
{
    const size_t size = MIN(room, spool->size - spool->taken);
    const char *start = spool->bytes + spool->taken;
    const char *line_end = *spool->heading ? memrchr(start, '\n', size) : NULL;

    return line_end ? (size_t)(line_end + 1 - start) : size;
}

size_t spool_take(struct spool *spool, void *into, size_t size)
{
    pthread_mutex_lock(&spool->lock);
    size = size_to_take(spool, size);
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

/* Needs the lock. */
static void wipe_outside_unread(struct spool *spool)
{
    explicit_bzero(spool->bytes, spool->taken);
    explicit_bzero(spool->bytes + spool->size, BUFFER_BYTES - spool->size);
}

/* Needs the lock. The line of an event begins with its time. */
static void drop_unread_lines(struct spool *spool)
{
    const size_t heading_size = strlen(spool->heading);
    const bool begins_with_heading =
        spool->size >= heading_size && memcmp(spool->bytes, spool->heading, heading_size) == 0;
    const size_t kept = MAX(spool->taken, begins_with_heading ? heading_size : 0);

    for (size_t at = kept; at < spool->size; at++)
        spool->dropped += (at == kept || spool->bytes[at - 1] == '\n') &&
                          isdigit((unsigned char)spool->bytes[at]);
    spool->size = kept;
}

void spool_drop_lines(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    if (spool->is_open) {
        drop_unread_lines(spool);
        wipe_outside_unread(spool);
    }
    pthread_mutex_unlock(&spool->lock);
}

void spool_blank_field(struct spool *spool, size_t item_size, size_t offset, size_t size)
{
    pthread_mutex_lock(&spool->lock);
    if (spool->is_open) {
        /* The first item may have been read in part, so an item's place is counted from the end. */
        for (size_t at = spool->taken; at < spool->size; at++) {
            const size_t in_item = item_size - 1 - (spool->size - 1 - at) % item_size;

            if (in_item >= offset && in_item < offset + size)
                spool->bytes[at] = '\0';
        }
        wipe_outside_unread(spool);
    }
    pthread_mutex_unlock(&spool->lock);
}

uint64_t spool_ns_at(const struct spool *spool, uint64_t ticks)
{
    const uint64_t opened = spool->opened_ticks;

    return prof_ticks_to_ns(ticks - MIN(ticks, opened));
}
