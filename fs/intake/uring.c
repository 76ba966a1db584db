/*
 * FUSE over io_uring, as in the kernel's fuse-io-uring.rst. The kernel puts a request into a free
 * entry of the queue of its caller's core. One command commits the reply and fetches the next.
 *
 * Here an entry belongs to one thread, which stays on that core and has a ring of its own. The
 * kernel copies a request in the thread that fetched it, so a thread with several entries would
 * hold all of them up while it waits for a disk.
 */
#include "fs/intake/intake.h"

#include "prof/clock.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define RING_SIZE 2

/* With the last two flags, the kernel copies a request only while the thread waits. */
#define RING_FLAGS (IORING_SETUP_SQE128 | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN)

/* The kernel numbers its own requests from 2 up, in steps of 2. */
#define FIRST_NUDGE (UINT64_C(1) << 63)

enum completion {
    ENTRY_FILLED,
    RECALLED,
};

struct ring_entry {
    struct io_uring ring;
    struct ring_headers headers;
    struct iovec parts[2]; /* the headers and the payload */
    bool is_recalled;
};

int uring_intake_probe(void)
{
    struct io_uring ring;
    const int err = io_uring_queue_init(RING_SIZE, &ring, RING_FLAGS);

    if (!err)
        io_uring_queue_exit(&ring);
    return err;
}

/* At most one of these and the poll are ever queued, so the ring has room. */
static void queue_command(const struct channel *channel, uint32_t operation)
{
    struct ring_entry *entry = channel->entry;
    const struct ring_command command = {.commit_id = entry->headers.commit_id,
                                         .core = channel->queue->core};
    struct io_uring_sqe *sqe = io_uring_get_sqe(&entry->ring);

    io_uring_prep_rw(IORING_OP_URING_CMD, sqe, channel->queue->fuse_fd, entry->parts, 2, 0);
    io_uring_sqe_set_data64(sqe, ENTRY_FILLED);
    sqe->cmd_op = operation;
    memcpy((uint8_t *)sqe + offsetof(struct io_uring_sqe, cmd), &command, sizeof(command));
}

static void queue_poll(const struct channel *channel)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(&channel->entry->ring);

    io_uring_prep_poll_add(sqe, channel->queue->recall_fd, POLLIN);
    io_uring_sqe_set_data64(sqe, RECALLED);
    channel->entry->is_recalled = false;
}

/* The command goes out with the next wait, so that a request takes one system call. */
static void send_reply(struct channel *channel, uint64_t unique, const struct reply *reply)
{
    struct ring_headers *headers = &channel->entry->headers;

    headers->payload_size = reply->error ? 0 : (uint32_t)reply->size;
    headers->out = (struct fuse_out_header){headers->payload_size, reply->error, unique};
    if (headers->payload_size && reply->body != channel_data(channel))
        memcpy(channel_data(channel), reply->body, reply->size);
    queue_command(channel, RING_COMMIT_AND_FETCH);
}

/*
 * The kernel gives a new entry none of the requests that found all others taken. It hands those out
 * only for a commit, which slow requests could put off for ever. So this makes the kernel send a
 * request that can be committed at once: the answer to our asking for no bytes of a cached file.
 * Returns false unless the node is a regular file that the kernel knows.
 */
static bool nudge_queue(const struct queue *queue, uint64_t node)
{
    const struct {
        struct fuse_out_header header;
        struct fuse_notify_retrieve_out what;
    } ask = {{.len = sizeof(ask), .error = FUSE_NOTIFY_RETRIEVE},
             {.notify_unique = FIRST_NUDGE + 2 * (uint64_t)gettid(), .nodeid = node}};

    return write(queue->fuse_fd, &ask, sizeof(ask)) > 0;
}

/* A core that is offline, or outside our cpuset, is served from any other. */
static void move_to_core(unsigned core)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof(one), &one);
}

static int open_channel(struct channel *channel)
{
    struct ring_entry *entry = calloc(1, sizeof(*entry));
    struct io_uring_cqe *cqe;
    int err;

    move_to_core(channel->queue->core);
    err = entry ? io_uring_queue_init(RING_SIZE, &entry->ring, RING_FLAGS) : -ENOMEM;
    if (err) {
        free(entry);
        return err;
    }
    channel->entry = entry;
    entry->parts[0] = (struct iovec){&entry->headers, sizeof(entry->headers)};
    entry->parts[1] = (struct iovec){channel_data(channel), SCRATCH_BYTES};
    queue_command(channel, RING_REGISTER);
    queue_poll(channel);
    err = io_uring_submit(&entry->ring);
    if (err < 0)
        return err;
    if (io_uring_peek_cqe(&entry->ring, &cqe) == 0 && cqe->res < 0)
        return cqe->res;
    if (!channel->is_first && !nudge_queue(channel->queue, channel->queue->latest_node))
        nudge_queue(channel->queue, channel->queue->latest_file);
    return 0;
}

static void close_channel(struct channel *channel)
{
    if (!channel->entry)
        return;
    io_uring_submit(&channel->entry->ring);
    io_uring_queue_exit(&channel->entry->ring);
    free(channel->entry);
    channel->entry = NULL;
}

/* Commits the last reply, if there is one, and waits until the entry holds a request again. */
static int await_request(struct ring_entry *entry)
{
    for (;;) {
        int result = io_uring_submit_and_wait(&entry->ring, !entry->is_recalled);
        struct io_uring_cqe *cqe;
        bool is_filled;

        if (result < 0 && result != -EINTR)
            return result;
        if (io_uring_peek_cqe(&entry->ring, &cqe) != 0) {
            if (entry->is_recalled)
                return -EAGAIN;
            continue;
        }
        result = cqe->res;
        is_filled = io_uring_cqe_get_data64(cqe) == ENTRY_FILLED;
        io_uring_cqe_seen(&entry->ring, cqe);
        if (is_filled)
            return result == -ENOTCONN || result == -ENOENT ? -ENODEV : result;
        entry->is_recalled = true;
    }
}

static int receive(struct channel *channel, struct message *message, struct receipt *receipt)
{
    const struct ring_headers *headers = &channel->entry->headers;
    int err;

    while ((err = await_request(channel->entry)) == 0 && headers->in.opcode == FUSE_NOTIFY_REPLY)
        send_reply(channel, headers->in.unique, &(struct reply){.error = -ENOSYS});
    *receipt = (struct receipt){.started = prof_ticks(), .has_slept = true};
    if (err == -EAGAIN)
        queue_poll(channel);
    if (err)
        return err;
    receipt->used = IO_ALIGNMENT + MIN(headers->payload_size, SCRATCH_BYTES);
    message_decode_ring(message, headers, channel_data(channel), SCRATCH_BYTES);
    atomic_store_explicit(&channel->queue->latest_node, message->node, memory_order_relaxed);
    if (message_is_transfer(message))
        atomic_store_explicit(&channel->queue->latest_file, message->node, memory_order_relaxed);
    return 0;
}

static void served(struct channel *channel, bool may_be_queued)
{
}

const struct intake uring_intake = {
    .name = "uring",
    .open = open_channel,
    .close = close_channel,
    .receive = receive,
    .served = served,
    .send = send_reply,
};
