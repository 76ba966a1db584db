#include "fs/trial/trial.h"

#include "crypto/secret.h"
#include "fs/format/content.h"
#include "fs/trial/slicer.h"

#include <errno.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SCATTERED_FROM_WRITES 4

/* A prime, since the id of a node is an address. Files that share a place share their pages. */
#define RECENT_PLACES 251

struct trial_state {
    struct master_key master;
    struct file_key *key;
    const struct format *format;
    struct trial_order order;
    struct slicer slicer;
    uint64_t read_end; /* of the latest one */
    uint64_t write_end;
    uint64_t random_writes; /* since the latest sync */
    struct recent_pages recent[RECENT_PLACES];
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
    if (!trial->state)
        return;
    for (size_t i = 0; i < RECENT_PLACES; i++)
        recent_pages_release(&trial->state->recent[i]);
    file_key_free(trial->state->key);
    free(trial->state);
}

/* The format that a good order asks for, or NULL. */
static const struct format *format_ordered(const struct trial_order *order)
{
    if (order->first_quota == 0 || order->slice_ns < TRIAL_MIN_SLICE_NS ||
        order->slice_ns > order->duration_ns || order->duration_ns > TRIAL_MAX_SECONDS * NS_PER_S ||
        !memchr(order->cipher, '\0', sizeof(order->cipher)))
        return NULL;
    return format_of_cipher(order->cipher);
}

/* Needs the lock. */
static int begin(struct trial *trial, const void *owner, const struct trial_order *order)
{
    const struct format *format = format_ordered(order);
    const uint64_t now = monotonic_ns();

    if (!format)
        return -EINVAL;
    if (trial->owner)
        return -EBUSY;
    if (!trial->state && !(trial->state = state_new()))
        return -ENOMEM;
    trial->state->format = format;
    trial->state->order = *order;
    trial->state->slicer =
        (struct slicer){.slice_ns = order->slice_ns, .quota = order->first_quota, .began_ns = now};
    memset(trial->state->slices, 0, sizeof(trial->state->slices));
    trial->owner = owner;
    trial->number++;
    trial->ends_ns = now + order->duration_ns;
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
    if (trial->owner == owner)
        ended = trial->state->slicer.slice * sizeof(struct trial_slice);
    size = offset < ended ? MIN(size, ended - offset) : 0;
    if (size)
        memcpy(into, (const uint8_t *)trial->state->slices + offset, size);
    pthread_mutex_unlock(&trial->lock);
    return size;
}

/* Whether the request begins at `*end`, which then moves to its own end. */
static bool continues(uint64_t *end, const struct prof_request *request)
{
    const bool is_at_end = request->offset == *end;

    *end = request->offset + request->size;
    return is_at_end;
}

/* Needs the lock. */
static enum trial_kind classify(struct trial_state *state, const struct prof_request *request)
{
    const bool is_scattered = state->random_writes >= SCATTERED_FROM_WRITES;

    switch (request->op) {
    case FUSE_READ:
        return continues(&state->read_end, request) ? TRIAL_SEQUENTIAL_READ : TRIAL_RANDOM_READ;
    case FUSE_WRITE:
        if (continues(&state->write_end, request))
            return TRIAL_SEQUENTIAL_WRITE;
        state->random_writes++;
        return TRIAL_RANDOM_WRITE;
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR:
        state->random_writes = 0;
        return is_scattered ? TRIAL_SCATTERED_SYNC : TRIAL_SYNC;
    default:
        return TRIAL_OTHER;
    }
}

/* Returns false if the trial is over. Needs the lock. */
static bool admit(struct trial *trial, uint64_t now)
{
    struct trial_state *state = trial->state;
    const uint64_t lasted_ns = now < trial->ends_ns ? slicer_admit(&state->slicer, now) : 0;

    if (lasted_ns)
        state->slices[state->slicer.slice - 1].lasted_ns = lasted_ns;
    return now < trial->ends_ns && state->slicer.slice < TRIAL_MAX_SLICES;
}

/* Requests in both kinds of slice take the lock, so its cost is not part of the difference. */
struct rehearsal *trial_enter(struct trial *trial, struct request *req, struct trial_ticket *ticket)
{
    const struct prof_request *request = &req->span.request;
    bool rehearses = false;
    uint64_t now;

    if (!atomic_load_explicit(&trial->ends_ns, memory_order_relaxed))
        return NULL;
    pthread_mutex_lock(&trial->lock);
    now = monotonic_ns();
    if (admit(trial, now)) {
        struct trial_state *state = trial->state;

        *ticket = (struct trial_ticket){now,
                                        trial->number,
                                        state->slicer.slice,
                                        classify(state, request),
                                        {req,
                                         state->format,
                                         &state->master,
                                         state->key,
                                         &state->recent[request->node % RECENT_PLACES],
                                         {0}}};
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

        slice->requests[ticket->kind]++;
        slice->latency_ns[ticket->kind] += monotonic_ns() - ticket->arrived_ns;
        for (size_t part = 0; part < COST_PARTS; part++)
            slice->part_ns[part] += prof_ticks_to_ns(ticket->rehearsal.ticks[part]);
    }
    pthread_mutex_unlock(&trial->lock);
    ticket->arrived_ns = 0;
}
