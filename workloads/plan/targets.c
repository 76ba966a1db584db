#include "workloads/plan/targets.h"

#include "workloads/plan/lineup.h"
#include "workloads/scheme/folder.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <sys/statfs.h>

static int find_real_target(struct target *target, const char *text, struct pool *pool,
                            struct error *error)
{
    target->name = pool_text(pool, "%.*s", (int)strcspn(text, "="), text);
    target->directory = strchr(text, '=') + 1;
    return fail_in(error, resolve_directory(&target->directory, pool, error), "%s", target->name);
}

static int find_modelled_target(struct target *target, const char *text, struct pool *pool,
                                struct error *error)
{
    const int err = device_profile_load(&target->profile, text, error);
    char path[PATH_MAX];

    if (err)
        return err;
    target->name = pool_text(pool, "%s", target->profile.name);
    target->is_modelled = true;
    target->device =
        strpbrk(text, "./") && realpath(text, path) ? pool_text(pool, "%s", path) : text;
    return 0;
}

static int find_memory(struct target *target, struct pool *pool, struct error *error)
{
    const int err = find_real_target(target, DEVICE_MEMORY "=" MEMORY_FOLDER, pool, error);
    struct statfs filesystem;

    target->is_memory = true;
    if (!err && (statfs(target->directory, &filesystem) != 0 || filesystem.f_type != TMPFS_MAGIC))
        return fail(error, -EINVAL, DEVICE_MEMORY ": " MEMORY_FOLDER " is not in memory here");
    return err;
}

static int add_target(struct targets *targets, const char *text, bool is_device, struct pool *pool,
                      struct error *error)
{
    struct target *target = &targets->items[targets->count++];
    int err;

    *target = (struct target){.directory = "", .device = ""};
    if (strchr(text, '='))
        err = find_real_target(target, text, pool, error);
    else if (is_device && strcmp(text, DEVICE_MEMORY) == 0)
        err = find_memory(target, pool, error);
    else
        err = find_modelled_target(target, text, pool, error);
    for (const struct target *earlier = targets->items; !err && earlier < target; earlier++)
        if (strcmp(earlier->name, target->name) == 0)
            return fail(error, -EINVAL, "%s: two targets have this name", target->name);
    return err;
}

/* Takes the one that is a directory out of the list. */
static const char *take_directory(struct texts named)
{
    for (size_t i = 0; i < named.count; i++) {
        const char *text = named.items[i];

        if (text && strchr(text, '=')) {
            named.items[i] = NULL;
            return text;
        }
    }
    return NULL;
}

int targets_find(struct targets *targets, const struct draft *draft, struct pool *pool,
                 struct error *error)
{
    const struct texts devices = draft_list(draft, "device", pool);
    const struct texts named = draft_list(draft, "targets", pool);
    int err = 0;

    targets->count = 0;
    for (size_t i = 0; !err && i < devices.count; i++) {
        const char *text =
            strcmp(devices.items[i], DEVICE_HERE) == 0 ? take_directory(named) : devices.items[i];

        err = text ? add_target(targets, text, true, pool, error)
                   : fail(error, -EINVAL, DEVICE_HERE ": two targets have this name");
    }
    for (size_t i = 0; !err && i < named.count; i++)
        err = named.items[i] ? add_target(targets, named.items[i], false, pool, error) : 0;
    if (targets->count == 0)
        targets->items[targets->count++] =
            (struct target){.name = "", .directory = "", .device = ""};
    return err;
}
