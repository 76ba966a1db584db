#include "workloads/experiment/room.h"

#include "workloads/scheme/folder.h"
#include "workloads/scheme/image.h"

#include <math.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Each entry takes an inode of an image, and can take a header in an encrypted folder. */
#define ENTRY_BYTES (8 * KIB)

/* Where files come and go, a filesystem that is more than half full places them worse. */
#define IMAGE_OVER_CHANGING_DATA 2

/* A load of the user's may also grow from turn to turn. */
#define SPARE_BYTES_EXTERNAL (96 * MIB)

/* Formats with a tag for each block store a few percent more. */
#define STORED_OVER_DATA 1.1

const char *place_of(const struct plan *plan, const struct group *group, const struct side *side)
{
    if (!group->target.is_modelled)
        return side->directory;
    return *plan->scratch ? plan->scratch
                          : folder_for_model(2 * group->side_count * group->parameters.size);
}

double data_bytes_of(const struct plan *plan, const struct group *group, double seen_bytes)
{
    const struct parameters *set = &group->parameters;
    /* A fio job or a trace has no size of its own, so the plan's says how much room it needs. */
    const uint64_t given = group->workload->uses & USES_SIZE ? set->size : plan->room_bytes;

    if (has_bulk_writer(group->workload))
        return 2 * (double)MAX(given, MAX(set->threads * set->block_size, MIB));
    return fmax(fmax((double)given, seen_bytes), (double)(set->threads * set->block_size));
}

double data_bytes_in(const char *folder)
{
    const struct folder_size size = folder_size_of(folder);

    return size.stored + ENTRY_BYTES * fmax(size.entries, 1);
}

static double log_bytes_of(const struct group *group)
{
    return (double)(group->parameters.threads * group->workload->log_bytes);
}

uint64_t image_bytes_of(const struct group *group, const struct side *side, double data_bytes)
{
    const struct workload *workload = group->workload;
    const bool keeps_its_files = workload->has_one_file || has_bulk_writer(workload);

    if (!*side->filesystem)
        return 0;
    return image_bytes_for(side->filesystem,
                           (keeps_its_files ? 1 : IMAGE_OVER_CHANGING_DATA) * data_bytes +
                               log_bytes_of(group) +
                               (workload->is_external ? (double)SPARE_BYTES_EXTERNAL : 0));
}

static double stored_bytes_of(const struct group *group, const struct side *side, double data_bytes)
{
    if (*side->filesystem)
        return (double)image_bytes_of(group, side, data_bytes);
    return side->scheme->is_scratch ? STORED_OVER_DATA * data_bytes : 0;
}

static dev_t filesystem_of(const char *directory)
{
    struct stat attr = {0};

    stat(directory, &attr);
    return attr.st_dev;
}

int room_check(const struct plan *plan, const struct group *group, double data_bytes,
               struct error *error)
{
    int err = 0;

    for (const struct side *side = group->sides; !err && side < group->sides + group->side_count;
         side++) {
        double bytes = 0;

        for (const struct side *other = group->sides; other <= side; other++)
            if (filesystem_of(place_of(plan, group, other)) ==
                filesystem_of(place_of(plan, group, side)))
                bytes += stored_bytes_of(group, other, data_bytes);
        err = folder_check_room(place_of(plan, group, side), side->name, bytes, error);
    }
    return err;
}
