/*
 * An intake is a way in which requests come from the kernel and replies go back. It has one or more
 * queues, and each thread that serves a queue has a channel to it. Failures are negative errnos.
 */
#pragma once

#include "fs/protocol/message.h"
#include "fs/protocol/reply.h"
#include "fs/request/request.h"

struct queue {
    const struct intake *intake;
    int fuse_fd;
    int recall_fd; /* an eventfd that is readable while the threads are to pause or end */

    /* For device.c. */
    struct waiters *waiters;
    bool caches_reads; /* the kernel does */

    /* For uring.c. */
    uint16_t core;
    _Atomic uint64_t latest_node; /* of any request */
    _Atomic uint64_t latest_file; /* of a read or write */
};

/* A channel's buffer has a page for headers, and then room for the data of any request or reply. */
#define CHANNEL_BYTES (IO_ALIGNMENT + SCRATCH_BYTES)

struct channel {
    struct queue *queue;
    bool is_first; /* of its queue */
    uint8_t *buffer;
    long waits_before;        /* for device.c: backing_waits() at a large read's start, or -1 */
    struct ring_entry *entry; /* for uring.c */
};

/* A write's data lies here, on a page as O_DIRECT needs. A read's is sent from here with no copy.
 */
static inline uint8_t *channel_data(const struct channel *channel)
{
    return channel->buffer + IO_ALIGNMENT;
}

struct receipt {
    uint64_t started; /* when the thread began to fetch the request, as far as it can tell */
    bool has_slept;
    size_t
        used; /* so many bytes at the start of the channel's buffer are, or precede, the request */
};

/* A channel's own thread calls these. */
struct intake {
    const char *name;
    bool times_copies; /* the kernel copies in calls that do not also wait, so they can be timed */
    bool lets_threads_leave; /* while the queue is in use */

    int (*open)(struct channel *channel);
    void (*close)(struct channel *channel); /* also if opening has failed */

    /* Waits for a request. -EAGAIN if `recall_fd` is readable and none is there. */
    int (*receive)(struct channel *channel, struct message *message, struct receipt *receipt);

    /* Call for each request, before its reply. `may_be_queued` for an awaited read or write. */
    void (*served)(struct channel *channel, bool may_be_queued);

    /*
     * The caller stops waiting, with an error if the kernel rejects the reply. Over io_uring the
     * kernel sees to that itself, and does not tell us. The next receive() reports a lost
     * connection.
     */
    void (*send)(struct channel *channel, uint64_t unique, const struct reply *reply);
};

/*
 * device.c: reading and writing /dev/fuse. Every mount has this one queue, since some requests come
 * in no other way. Its waiters poll for up to `poll_us`. NULL with errno if they cannot be made.
 */
extern const struct intake device_intake;
struct waiters *waiters_new(const struct queue *queue, unsigned poll_us, unsigned cores);
void waiters_free(struct waiters *waiters);

/* One request and its reply on a blocking descriptor, before any thread serves it. */
int device_receive_first(int fuse_fd, struct message *message);
int device_send(int fuse_fd, uint64_t unique, const struct reply *reply);

/* uring.c: FUSE over io_uring, with a queue for each core that the machine can have. */
extern const struct intake uring_intake;

/* Whether this process may make the rings that it needs: 0 or an errno. */
int uring_intake_probe(void);
