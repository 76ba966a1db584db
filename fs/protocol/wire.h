/* The kernel's protocol, with the parts that are newer than the headers of Debian 12. */
#pragma once

#include <linux/fuse.h>
#include <stdint.h>

#define OPCODE_TMPFILE 51

#define INIT_DIRECT_IO_ALLOW_MMAP (UINT64_C(1) << 36)
#define INIT_PASSTHROUGH          (UINT64_C(1) << 37)
#define INIT_OVER_IO_URING        (UINT64_C(1) << 41)
#define INIT_SYNCFS               (UINT64_C(1) << 43)

#define OPEN_NO_FLUSH               (1U << 5)
#define OPEN_PARALLEL_DIRECT_WRITES (1U << 6)
#define OPEN_PASSTHROUGH            (1U << 7)

/* What comes before a write's data on /dev/fuse. */
#define WRITE_HEADER_BYTES (sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))

/* struct fuse_open_out */
struct open_answer {
    uint64_t handle;
    uint32_t flags;     /* FOPEN_* and the three above */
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

_Static_assert(sizeof(struct open_answer) == sizeof(struct fuse_open_out), "same layout");
_Static_assert(sizeof(struct init_answer) == sizeof(struct fuse_init_out), "same layout");
