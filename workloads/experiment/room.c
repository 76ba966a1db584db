#include "workloads/experiment/room.h"

#include "base/units.h"
#include "workloads/scheme/folder.h"

#include <math.h>
#include <sys/statvfs.h>

/* Each entry takes an inode of an image, and can take a header in an encrypted folder. */
#define ENTRY_BYTES (8 * KIB)

/* A filesystem that is more than half full places files worse. */
#define IMAGE_OVER_DATA 2

/* For an image's journal and tables. A user's own load may also grow from turn to turn. */
#define SPARE_BYTES          (32 * MIB)
#define SPARE_BYTES_EXTERNAL (128 * MIB)

/* Formats with a tag for each block store a few percent more. */
#define STORED_OVER_DATA 1.1

/* Other programs may need the disk too. */
#define USABLE_SHARE 0.9

bool room_is_known(const struct cell *group)
{
    return !workload_named(group->workload)->is_external || group->data_bytes > 0;
}

void room_learn(struct cell *group, const char *folder)
{
    const struct folder_size size = folder_size_of(folder);

    group->data_bytes = fmax(group->data_bytes, size.stored + ENTRY_BYTES * fmax(size.entries, 1));
}

static double data_bytes_of(const struct cell *group, const struct plan *plan)
{
    const struct parameters *set = &group->parameters;
    double given = (double)set->size;

    /* A fio job or a trace has no size of its own, so the plan's says only how much room it needs.
     */
    if (!set->size && !parse_bytes(plan->size.items[0], &given))
        given = 0;
    return fmax(fmax(given, group->data_bytes), (double)(set->threads * set->block_size));
}

static double log_bytes_of(const struct cell *group)
{
    return (double)(group->parameters.threads * workload_named(group->workload)->log_bytes);
}

uint64_t room_in_image(const struct cell *group, const struct plan *plan)
{
    const double bytes = IMAGE_OVER_DATA * data_bytes_of(group, plan) + log_bytes_of(group);

    return (uint64_t)ceil(bytes / MIB) * MIB +
           (workload_named(group->workload)->is_external ? SPARE_BYTES_EXTERNAL : SPARE_BYTES);
}

int room_check(const char *place, const char *side, double bytes, struct error *error)
{
    struct statvfs filesystem;
    uint64_t free_bytes;

    /* A filesystem that reports no size at all has no limit that could be checked. */
    if (statvfs(place, &filesystem) != 0 || filesystem.f_blocks == 0)
        return 0;
    free_bytes = (uint64_t)filesystem.f_bavail * filesystem.f_frsize;
    if (bytes <= USABLE_SHARE * (double)free_bytes)
        return 0;
    return fail_errno(error, -ENOSPC,
                      "%s: with this side, the run needs %s in %s, which has %s free and is to "
                      "keep a tenth of that",
                      side, format_bytes((uint64_t)bytes).text, place,
                      format_bytes(free_bytes).text);
}

int room_check_group(const struct cell *group, const struct plan *plan, struct error *error)
{
    double bytes = 0;
    int err = 0;

    for (const struct cell *cell = group; !err && cell; cell = cell->next_in_group) {
        bytes += cell->scheme->is_on_image
                     ? (double)room_in_image(group, plan)
                     : STORED_OVER_DATA * (data_bytes_of(group, plan) + log_bytes_of(group));
        err = room_check(group->target.directory, cell->variant, bytes, error);
    }
    return err;
}
