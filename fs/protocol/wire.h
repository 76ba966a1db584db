/*
 * The parts of the kernel's protocol that are newer than the headers of Debian 12. Every copy of a
 * number or a structure belongs here, where "./dev protocol" compares it with the newest released
 * linux/fuse.h. A number from a proposed patch can go to another feature before the release.
 */
#pragma once

#include <linux/fuse.h>
#include <stdint.h>
#include <sys/ioctl.h>

#define OPCODE_TMPFILE 51

#define INIT_DIRECT_IO_ALLOW_MMAP (UINT64_C(1) << 36)
#define INIT_PASSTHROUGH          (UINT64_C(1) << 37)
#define INIT_OVER_IO_URING        (UINT64_C(1) << 41)

#define OPEN_NO_FLUSH               (1U << 5)
#define OPEN_PARALLEL_DIRECT_WRITES (1U << 6)
#define OPEN_PASSTHROUGH            (1U << 7)

#define OPEN_BACKING_FILE  _IOW(FUSE_DEV_IOC_MAGIC, 1, struct backing_map)
#define CLOSE_BACKING_FILE _IOW(FUSE_DEV_IOC_MAGIC, 2, uint32_t)

#define RING_REGISTER         1
#define RING_COMMIT_AND_FETCH 2

/* struct fuse_open_out */
struct open_answer {
    uint64_t handle;
    uint32_t flags;     /* FOPEN_* and OPEN_* */
    int32_t backing_id; /* with OPEN_PASSTHROUGH */
};

/* struct fuse_init_out */
struct init_answer {
    uint32_t major;
    uint32_t minor;
    uint32_t max_readahead;
    uint32_t flags;
    uint16_t max_background;
    uint16_t congestion_threshold;
    uint32_t max_write;
    uint32_t time_granularity_ns;
    uint16_t max_pages;
    uint16_t map_alignment;
    uint32_t high_flags;
    uint32_t max_stack_depth;
    uint32_t unused[6];
};

/* struct fuse_backing_map */
struct backing_map {
    int32_t fd;
    uint32_t unused[3];
};

/* struct fuse_uring_req_header */
struct ring_headers {
    union {
        struct fuse_in_header in;
        struct fuse_out_header out;
        uint8_t room[128];
    };
    _Alignas(uint64_t) uint8_t arguments[128];
    uint64_t flags;
    uint64_t commit_id;
    uint32_t payload_size;
    uint32_t unused[3];
};

/* struct fuse_uring_cmd_req. The kernel requires the members that we do not use to be zero. */
struct ring_command {
    uint64_t flags;
    uint64_t commit_id;
    uint16_t core;
    uint8_t unused[22];
};
