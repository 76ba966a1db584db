/*
 * A queueing model of a storage device. It does no I/O and reads no clock: it is told of each
 * transfer and says when that would end. Not thread-safe. docs/method.md describes it.
 */
#pragma once

#include "prof/verdict/device.h"

#include <stdint.h>

#define MODEL_STREAMS 256
#define MODEL_HEADERS 8192

enum model_action {
    MODEL_READ,
    MODEL_WRITE,
    MODEL_FLUSH,
};

struct model_transfer {
    enum model_action action;
    uint64_t file; /* an inode number, which also decides where on a disk the file lies */
    uint64_t offset;
    uint64_t length;
    bool is_direct;     /* it bypasses the host's cache */
    uint64_t file_size; /* where read-ahead stops; 0 for nowhere */
    bool is_header;     /* measfs reads or writes it for itself, through the host's cache */
};

/* In seconds, on the caller's clock. */
struct model_answer {
    double done_at;
    double busy; /* how much of the whole device's time it takes, with any read-ahead it starts */
};

/* Bytes of a file up to `end` will have been read at `ready_at`. */
struct model_mark {
    uint64_t end;
    double ready_at;
};

/* What the device's cache holds of one file. */
struct model_stream {
    uint64_t file;
    uint64_t run_start; /* of the present sequential run of reads */
    uint64_t read_next;
    struct model_mark earlier;
    struct model_mark ahead;
    uint64_t write_start;
    uint64_t write_next;
};

struct model {
    struct device_profile profile;
    double channel_free_at[DEVICE_MAX_CHANNELS];
    double bus_free_at;
    double writes_done_at; /* when the write cache will be empty */
    bool needs_flush;
    uint64_t read_head;
    uint64_t write_head; /* apart, because the cache sorts writes among themselves */
    uint64_t random;
    struct model_stream streams[MODEL_STREAMS];
    uint64_t cached_headers[MODEL_HEADERS]; /* files, which displace each other */
};

void model_init(struct model *model, const struct device_profile *profile);
struct model_answer model_submit(struct model *model, const struct model_transfer *transfer,
                                 double now);
