#include "fs/mount/trial.h"

#include "crypto/secret.h"
#include "fs/format/content.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct trial_state {
    struct master_key master;
    struct file_key *key;
    const struct format *format;
    struct trial_order order;
    struct trial_slice slices[TRIAL_MAX_SLICES];
};

static struct trial_state *state_new(void)
{
    struct trial_state *state = calloc(1, sizeof(*state));
    uint8_t bytes[FILE_KEY_BYTES];

    if (state && random_bytes(bytes, sizeof(bytes)) == 0 && (state->key = file_key_new(bytes)))
        return state;
    free(state);
    return NULL;
}

void trial_destroy(struct trial *trial)
{
    if (trial->state)
        file_key_free(trial->state->key);
    free(trial->state);
}

/* The format that a good order asks for, or NULL. */
static const struct format *format_ordered(const struct trial_order *order)
{
    if (order->slices == 0 || order->slices > TRIAL_MAX_SLICES ||
        order->slice_ns < TRIAL_MIN_SLICE_NS ||
        order->slice_ns > TRIAL_MAX_SECONDS * NS_PER_S / order->slices ||
        !memchr(order->cipher, '\0', sizeof(order->cipher)))
        return NULL;
    return format_of_cipher(order->cipher, FORMAT_VERSION);
}

/* Needs the lock. */
static int begin(struct trial *trial, const void *owner, const struct trial_order *order)
{
    const struct format *format = format_ordered(order);

    if (!format)
        return -EINVAL;
    if (trial->owner)
        return -EBUSY;
    if (!trial->state && !(trial->state = state_new()))
        return -ENOMEM;
    trial->state->format = format;
    trial->state->order = *order;
    memset(trial->state->slices, 0, order->slices * sizeof(struct trial_slice));
    trial->owner = owner;
    trial->number++;
    trial->began_ns = monotonic_ns();
    trial->ends_ns = trial->began_ns + order->slices * order->slice_ns;
    return 0;
}

int trial_start(struct trial *trial, const void *owner, const void *order, size_t size)
{
    struct trial_order copy;
    int err;

    if (size != sizeof(copy))
        return -EPROTO;
    memcpy(&copy, order, size);
    if (copy.version != TRIAL_VERSION)
        return -EPROTO;
    pthread_mutex_lock(&trial->lock);
    err = begin(trial, owner, &copy);
    pthread_mutex_unlock(&trial->lock);
    return err;
}

void trial_stop(struct trial *trial, const void *owner)
{
    pthread_mutex_lock(&trial->lock);
    if (trial->owner == owner) {
        trial->owner = NULL;
        trial->ends_ns = 0;
    }
    pthread_mutex_unlock(&trial->lock);
}

size_t trial_read(struct trial *trial, const void *owner, void *into, size_t size, uint64_t offset)
{
    size_t ended = 0;

    pthread_mutex_lock(&trial->lock);
    if (trial->owner == owner) {
        const struct trial_order *order = &trial->state->order;

        ended = MIN((monotonic_ns() - trial->began_ns) / order->slice_ns, order->slices) *
                sizeof(struct trial_slice);
    }
    size = offset < ended ? MIN(size, ended - offset) : 0;
    if (size)
        memcpy(into, (const uint8_t *)trial->state->slices + offset, size);
    pthread_mutex_unlock(&trial->lock);
    return size;
}

/* Requests in both kinds of slice take the lock, so its cost is not part of the difference. */
struct rehearsal *trial_enter(struct trial *trial, struct trial_ticket *ticket)
{
    bool rehearses = false;
    uint64_t now;

    if (!atomic_load_explicit(&trial->ends_ns, memory_order_relaxed))
        return NULL;
    pthread_mutex_lock(&trial->lock);
    now = monotonic_ns();
    if (now < trial->ends_ns) {
        const struct trial_state *state = trial->state;

        *ticket = (struct trial_ticket){now,
                                        trial->number,
                                        (now - trial->began_ns) / state->order.slice_ns,
                                        {state->format, &state->master, state->key, {0}}};
        rehearses = state->order.rehearses[ticket->slice];
    } else {
        trial->ends_ns = 0;
    }
    pthread_mutex_unlock(&trial->lock);
    return rehearses ? &ticket->rehearsal : NULL;
}

void trial_leave(struct trial *trial, struct trial_ticket *ticket)
{
    if (!ticket->arrived_ns)
        return;
    pthread_mutex_lock(&trial->lock);
    if (ticket->number == trial->number) {
        struct trial_slice *slice = &trial->state->slices[ticket->slice];
        const uint64_t now = monotonic_ns();

        slice->requests++;
        slice->latency_ns += now - ticket->arrived_ns;
        slice->ended_ns = now - trial->began_ns;
        for (size_t part = 0; part < COST_PARTS; part++)
            slice->part_ns[part] += prof_ticks_to_ns(ticket->rehearsal.ticks[part]);
    }
    pthread_mutex_unlock(&trial->lock);
    ticket->arrived_ns = 0;
}
