#include "workloads/layout/disk.h"

#include "base/files.h"
#include "base/text.h"
#include "workloads/layout/machine.h"

#include <math.h>

void disk_watch_begin(struct disk_watch *watch, const char *directory)
{
    *watch = (struct disk_watch){0};
    counter_source_find(&watch->source, "", directory);
}

/* Of the devices right under the filesystem, of which btrfs can have several. */
static struct disk_use take_from_devices(struct disk_watch *watch)
{
    const struct stack *stack = &watch->source.stack;
    struct below_counters since = {0};
    struct disk_use use = {.is_known = true};

    counters_advance(&watch->source, &watch->counters, &since);
    for (size_t i = 0; i < stack->count; i++) {
        if (stack->layers[i].depth != 1)
            continue;
        use.read_bytes += (double)since.devices[i].read_bytes;
        use.written_bytes += (double)since.devices[i].written_bytes;
        use.busy_s = fmax(use.busy_s, (double)since.devices[i].busy_ms / 1e3);
    }
    return use;
}

/* Whatever the machine's disks did not move, the one that is meant did not either. */
static struct disk_use take_from_machine(struct disk_watch *watch)
{
    const double read_bytes = KIB * machine_counter("pgpgin");
    const double written_bytes = KIB * machine_counter("pgpgout");
    const struct disk_use use = {true, read_bytes - watch->read_bytes,
                                 written_bytes - watch->written_bytes, 0};

    watch->read_bytes = read_bytes;
    watch->written_bytes = written_bytes;
    return use;
}

static struct disk_use take_from_counters(struct disk_watch *watch)
{
    const struct stack *stack = &watch->source.stack;
    const char *type = stack->count ? stack->layers->name : "";

    if (stack_top_device(stack) < stack->count)
        return take_from_devices(watch);
    /* These lie on local disks, and do not say on which. */
    if (IS_ONE_OF(type, "zfs", "overlay", "ecryptfs"))
        return take_from_machine(watch);
    return (struct disk_use){.is_known = IS_ONE_OF(type, "tmpfs", "ramfs")};
}

struct disk_use disk_watch_take(struct disk_watch *watch)
{
    const double io_wait_s = machine_cpu_times().io_wait_s;
    struct disk_use use = take_from_counters(watch);

    /* A device does not count the time for which a throttle holds its requests back. */
    if (use.read_bytes + use.written_bytes > 0)
        use.busy_s = fmax(use.busy_s, io_wait_s - watch->io_wait_s);
    watch->io_wait_s = io_wait_s;
    return use;
}

struct disk_use disk_use_plus(struct disk_use a, struct disk_use b)
{
    return (struct disk_use){a.is_known || b.is_known, a.read_bytes + b.read_bytes,
                             a.written_bytes + b.written_bytes, a.busy_s + b.busy_s};
}
