/*
 * Compares each number and structure that measfs copies with the kernel's own. It compiles only
 * against a recent linux/fuse.h, which "./dev protocol" fetches. That command also fails if
 * wire.h has a name that is missing here.
 */
#include "fs/protocol/wire.h"
#include "prof/names.h"

#include <stddef.h>

#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #ours " is not " #theirs)

#define SAME_SIZE(ours, theirs) SAME(sizeof(struct ours), sizeof(struct theirs))

#define SAME_MEMBER(ours, our_member, theirs, their_member)                                        \
    SAME(offsetof(struct ours, our_member), offsetof(struct theirs, their_member));                \
    SAME(sizeof((struct ours){0}.our_member), sizeof((struct theirs){0}.their_member))

SAME(OPCODE_TMPFILE, FUSE_TMPFILE);
SAME(OPCODE_COPY_FILE_RANGE_64, FUSE_COPY_FILE_RANGE_64);

SAME(INIT_DIRECT_IO_ALLOW_MMAP, FUSE_DIRECT_IO_ALLOW_MMAP);
SAME(INIT_PASSTHROUGH, FUSE_PASSTHROUGH);
SAME(INIT_OVER_IO_URING, FUSE_OVER_IO_URING);

SAME(OPEN_NO_FLUSH, FOPEN_NOFLUSH);
SAME(OPEN_PARALLEL_DIRECT_WRITES, FOPEN_PARALLEL_DIRECT_WRITES);
SAME(OPEN_PASSTHROUGH, FOPEN_PASSTHROUGH);

SAME(OPEN_BACKING_FILE, FUSE_DEV_IOC_BACKING_OPEN);
SAME(CLOSE_BACKING_FILE, FUSE_DEV_IOC_BACKING_CLOSE);

SAME(RING_REGISTER, FUSE_IO_URING_CMD_REGISTER);
SAME(RING_COMMIT_AND_FETCH, FUSE_IO_URING_CMD_COMMIT_AND_FETCH);

SAME_SIZE(open_answer, fuse_open_out);
SAME_MEMBER(open_answer, handle, fuse_open_out, fh);
SAME_MEMBER(open_answer, flags, fuse_open_out, open_flags);
SAME_MEMBER(open_answer, backing_id, fuse_open_out, backing_id);

SAME_SIZE(init_answer, fuse_init_out);
SAME_MEMBER(init_answer, major, fuse_init_out, major);
SAME_MEMBER(init_answer, minor, fuse_init_out, minor);
SAME_MEMBER(init_answer, max_readahead, fuse_init_out, max_readahead);
SAME_MEMBER(init_answer, flags, fuse_init_out, flags);
SAME_MEMBER(init_answer, max_background, fuse_init_out, max_background);
SAME_MEMBER(init_answer, congestion_threshold, fuse_init_out, congestion_threshold);
SAME_MEMBER(init_answer, max_write, fuse_init_out, max_write);
SAME_MEMBER(init_answer, time_granularity_ns, fuse_init_out, time_gran);
SAME_MEMBER(init_answer, max_pages, fuse_init_out, max_pages);
SAME_MEMBER(init_answer, map_alignment, fuse_init_out, map_alignment);
SAME_MEMBER(init_answer, high_flags, fuse_init_out, flags2);
SAME_MEMBER(init_answer, max_stack_depth, fuse_init_out, max_stack_depth);

SAME_SIZE(backing_map, fuse_backing_map);
SAME_MEMBER(backing_map, fd, fuse_backing_map, fd);

SAME_SIZE(ring_headers, fuse_uring_req_header);
SAME_MEMBER(ring_headers, room, fuse_uring_req_header, in_out);
SAME_MEMBER(ring_headers, arguments, fuse_uring_req_header, op_in);
SAME_MEMBER(ring_headers, flags, fuse_uring_req_header, ring_ent_in_out.flags);
SAME_MEMBER(ring_headers, commit_id, fuse_uring_req_header, ring_ent_in_out.commit_id);
SAME_MEMBER(ring_headers, payload_size, fuse_uring_req_header, ring_ent_in_out.payload_sz);

SAME_SIZE(ring_command, fuse_uring_cmd_req);
SAME_MEMBER(ring_command, flags, fuse_uring_cmd_req, flags);
SAME_MEMBER(ring_command, commit_id, fuse_uring_cmd_req, commit_id);
SAME_MEMBER(ring_command, core, fuse_uring_cmd_req, qid);
