/* Records the requests that succeed, for as long as the trace file is open. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct request;
struct fuse_in_header;

struct tracer {
    atomic_bool is_on; /* changed under the lock */
    pthread_mutex_t lock;
    char *text; /* lines that are yet to be read */
    size_t size;
    size_t taken;
    uint64_t started_ns;
    uint64_t dropped; /* since the last line that said so */
};

/* Returns 0, -ENOMEM, or -EBUSY if another recording is on. */
int tracer_start(struct tracer *tracer);
void tracer_stop(struct tracer *tracer);

/* Takes up to `size` bytes of lines. Never waits: 0 means none for now. */
size_t tracer_take(struct tracer *tracer, void *into, size_t size);

/* Call before the reply, so that what depends on this request comes after it. */
void tracer_note(struct request *req, const struct fuse_in_header *header, const char *name);
