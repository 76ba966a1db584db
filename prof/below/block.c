#include "prof/below/block.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(BLOCK_FIRST_BUCKET == FIRST_DIVIDED_BUCKET && BLOCK_BUCKETS == DIVIDED_BUCKETS &&
                  BLOCK_SUB_BUCKETS == SUB_BUCKETS,
              "the kernel fills the same buckets as the daemon");
static_assert(BLOCK_DISKS >= STACK_LAYERS, "there is room for every layer");

/* RAID and most mappings pass requests on without a queue. What lies under a queue is its device.
 */
static size_t list_disks(const struct stack *stack, __u32 *disks)
{
    unsigned covered_from = UINT_MAX;
    size_t count = 0;

    for (const struct stack_layer *layer = stack->layers; layer < stack->layers + stack->count;
         layer++) {
        if (layer->depth > covered_from)
            continue;
        covered_from = layer->has_queue ? layer->depth : UINT_MAX;
        if (covered_from != UINT_MAX)
            disks[count++] = kernel_device(layer->device);
    }
    return count;
}

int block_trace_start(const struct stack *stack, struct program **out, struct error *error)
{
    static const struct program_order order = {
        .object = BLOCK_PROGRAM,
        .subject = "block",
        .state_size = sizeof(struct block_state),
        .hooks = {{"on_make", .event = "block/block_getrq"},
                  {"on_issue", .event = "block/block_rq_issue"},
                  {"on_complete", .event = "block/block_rq_complete"},
                  {"on_done", .event = "block/block_io_done", .is_optional = true}},
        .fields = {" dev;\toffset:8;\tsize:4;", " sector;\toffset:16;\tsize:8;",
                   " nr_sector;\toffset:24;\tsize:4;"},
    };
    __u32 disks[BLOCK_DISKS] = {0};
    struct block_state *state;
    struct stat namespace;
    int err;

    if (stack_top_device(stack) == stack->count)
        return fail(error, -ENODEV, "the source is on no block device");
    if (list_disks(stack, disks) == 0)
        return fail(error, -ENODEV, "%s has no request queue",
                    stack->layers[stack_top_device(stack)].name);
    if (stat("/proc/self/ns/pid", &namespace) != 0)
        return fail_errno(error, -errno, "cannot find the daemon's process namespace");
    err = program_start(&order, out, error);
    if (err)
        return err;
    state = program_state(*out);
    state->process = (__u32)getpid();
    state->namespace_device = kernel_device(namespace.st_dev);
    state->namespace_inode = namespace.st_ino;
    memcpy(state->disks, disks, sizeof(disks));
    return 0;
}

void block_trace_enable(struct program *program, bool enabled)
{
    ((volatile struct block_state *)program_state(program))->enabled = enabled;
}

/* The kernel goes on counting meanwhile, so the count is made from what was read. */
static void read_times(const volatile struct block_times *times, struct histogram *histogram)
{
    *histogram = (struct histogram){.sum_ns = times->sum_ns};
    for (size_t row = 0; row < DIVIDED_BUCKETS; row++) {
        for (size_t column = 0; column < SUB_BUCKETS; column++) {
            const uint64_t count = times->counts[row * SUB_BUCKETS + column];

            histogram->sub_buckets[row][column] = count;
            histogram->buckets[FIRST_DIVIDED_BUCKET + row] += count;
            histogram->count += count;
        }
    }
    histogram_fit_extremes(histogram);
}

void block_trace_read(const struct program *program, struct block_traffic traffic[BLOCK_OWNERS])
{
    const volatile struct block_state *state = program_state(program);

    for (size_t owner = 0; owner < BLOCK_OWNERS; owner++) {
        traffic[owner].requests = state->sums[owner].requests;
        traffic[owner].samples = state->sums[owner].samples;
        for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
            read_times(&state->sums[owner].stages[stage], &traffic[owner].stages[stage]);
    }
}

void block_traffic_subtract(struct block_traffic traffic[BLOCK_OWNERS],
                            const struct block_traffic earlier[BLOCK_OWNERS])
{
    for (size_t owner = 0; owner < BLOCK_OWNERS; owner++) {
        traffic[owner].requests -= MIN(traffic[owner].requests, earlier[owner].requests);
        traffic[owner].samples -= MIN(traffic[owner].samples, earlier[owner].samples);
        for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
            histogram_subtract(&traffic[owner].stages[stage], &earlier[owner].stages[stage]);
    }
}
