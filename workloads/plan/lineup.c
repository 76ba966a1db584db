#include "workloads/plan/lineup.h"

#include "workloads/plan/tryout.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define NATIVE    "native"
#define PLAIN     "plain"
#define ENCRYPTED "encrypted"
#define IMAGE     "image"

static bool is_called(const struct side *side, const char *name)
{
    return strcmp(side->name, name) == 0;
}

struct side side_called(const char *name, const struct scheme *scheme)
{
    return (struct side){.name = name,
                         .title = name,
                         .scheme = scheme,
                         .cipher = "",
                         .settings = "",
                         .filesystem = "",
                         .setup = "",
                         .directory = "",
                         .command = "",
                         .condition = ""};
}

bool has_own_sides(const struct draft *draft)
{
    return draft_has(draft, "sides") || draft_has(draft, "commands");
}

int resolve_directory(const char **directory, struct pool *pool, struct error *error)
{
    char path[PATH_MAX];
    struct stat attr;

    if (!realpath(*directory, path) || stat(path, &attr) != 0)
        return fail_errno(error, -errno, "%s", *directory);
    if (!S_ISDIR(attr.st_mode))
        return fail_errno(error, -ENOTDIR, "%s", *directory);
    *directory = pool_text(pool, "%s", path);
    return 0;
}

/* A side that is there already is not added again. */
static void add_side(struct lineup *lineup, struct side side)
{
    for (size_t i = 0; i < lineup->count; i++)
        if (is_called(&lineup->sides[i], side.name) &&
            strcmp(lineup->sides[i].cipher, side.cipher) == 0)
            return;
    lineup->sides[lineup->count++] = side;
}

static int add_own_sides(struct lineup *lineup, const struct draft *draft, struct pool *pool,
                         struct error *error)
{
    const bool are_commands = draft_has(draft, "commands");
    const char *key = are_commands ? "commands" : "sides";
    const struct texts values = draft_list(draft, key, pool), names = draft_names(draft, key, pool);
    int err = pool_check(pool, error);

    for (size_t i = 0; !err && i < values.count; i++) {
        struct side side = side_called(names.items[i], &directory_scheme);
        const char *value = strchr(values.items[i], '=') + 1;

        side.command = are_commands ? value : "";
        side.directory = are_commands ? "." : value;
        err = fail_in(error, resolve_directory(&side.directory, pool, error), "%s", side.name);
        add_side(lineup, side);
    }
    return err;
}

static void add_variants(struct lineup *lineup, const struct draft *draft,
                         const struct target *target, struct pool *pool)
{
    const struct texts variants = draft_list(draft, "variants", pool);
    const struct texts ciphers = draft_list(draft, "ciphers", pool);

    for (size_t i = 0; i < variants.count; i++) {
        struct side side = side_called(variants.items[i], &measfs_scheme);

        /* The model is in each variant's own mount. */
        if (is_called(&side, NATIVE) && target->is_modelled)
            continue;
        if (is_called(&side, NATIVE))
            side.scheme = &directory_scheme;
        if (!is_called(&side, ENCRYPTED))
            add_side(lineup, side);
        for (size_t c = 0; is_called(&side, ENCRYPTED) && c < ciphers.count; c++) {
            side.cipher = ciphers.items[c];
            add_side(lineup, side);
        }
    }
}

/* Returns the name of the unencrypted image with that filesystem, which it adds if need be. */
static const char *add_image(struct lineup *lineup, const char *filesystem, struct pool *pool)
{
    struct side image = side_called(IMAGE, &image_scheme);

    for (size_t i = 0; i < lineup->count; i++)
        if (strcmp(lineup->sides[i].filesystem, filesystem) == 0)
            return lineup->sides[i].name;
    if (lineup->count > 1)
        image.name = pool_text(pool, IMAGE "-%s", filesystem);
    image.filesystem = filesystem;
    image.baselines[image.baseline_count++] = NATIVE;
    add_side(lineup, image);
    return image.name;
}

/* There every side lies on the same kind of disk, so the bare one is the baseline of all. */
static void put_on_model(struct lineup *lineup, bool has_images)
{
    for (struct side *side = lineup->sides; side < lineup->sides + lineup->count; side++) {
        side->has_model_below = true;
        side->filesystem = has_images ? "ext4" : "";
    }
}

/* A scheme on an image is compared with the same image without it. The baselines come first. */
static int add_schemes(struct lineup *lineup, struct plan *plan, const struct target *target,
                       struct pool *pool, struct error *error)
{
    struct usable_schemes usable;
    const int err = schemes_try_out(&usable, plan, target, pool, error);
    struct side sides[MAX_SCHEMES];

    if (err || usable.count == 0)
        return err;
    add_side(lineup, side_called(NATIVE, &directory_scheme));
    for (size_t i = 0; i < usable.count; i++) {
        const struct usable_scheme *found = &usable.items[i];

        sides[i] = side_called(found->name, found->scheme);
        sides[i].settings = found->settings;
        sides[i].filesystem = found->filesystem;
        sides[i].setup = found->setup;
        sides[i].condition = found->condition;
        sides[i].needs_other_filesystem = found->needs_other_filesystem;
        sides[i].baselines[sides[i].baseline_count++] =
            found->scheme->is_on_image && !target->is_modelled
                ? add_image(lineup, found->filesystem, pool)
                : NATIVE;
    }
    for (size_t i = 0; i < usable.count; i++)
        add_side(lineup, sides[i]);
    if (target->is_modelled)
        put_on_model(lineup, usable.has_images);
    return 0;
}

int lineup_choose(struct lineup *lineup, struct plan *plan, const struct target *target,
                  struct pool *pool, struct error *error)
{
    lineup->count = 0;
    if (has_own_sides(&plan->draft))
        return add_own_sides(lineup, &plan->draft, pool, error);
    if (draft_has(&plan->draft, "with"))
        return add_schemes(lineup, plan, target, pool, error);
    add_variants(lineup, &plan->draft, target, pool);
    return 0;
}

void lineup_place(const struct lineup *lineup, const struct draft *draft, struct group *group)
{
    for (size_t i = 0; i < lineup->count; i++) {
        struct side side = lineup->sides[i];

        /* A command runs in the user's directories themselves, since its files are there. */
        side.works_in_place =
            *side.directory && group->workload->is_command && !draft->shipped_workload;
        if (side.works_in_place)
            side.scheme = &in_place_scheme;
        if (!*side.directory)
            side.directory = group->target.directory;
        /* A scheme that may ignore O_DIRECT must not meet a baseline that heeds it. */
        if (side.scheme->name && side.scheme->ignores_o_direct)
            group->shuns_o_direct = group->parameters.cache != CACHING_DIRECT;
        group->sides[group->side_count++] = side;
    }
}

static void set_baselines(struct side *side, struct texts baselines)
{
    side->baseline_count = 0;
    for (size_t i = 0; i < baselines.count; i++)
        if (is_called(side, baselines.items[i]))
            return;
    for (size_t i = 0; i < MIN(baselines.count, (size_t)MAX_BASELINES); i++)
        side->baselines[side->baseline_count++] = baselines.items[i];
}

static void relate_own_side(struct side *side, const struct draft *draft, struct pool *pool)
{
    const bool is_command = draft_has(draft, "commands");
    struct texts baselines = draft_list(draft, "baselines", pool);

    if (!baselines.count) {
        baselines = draft_names(draft, is_command ? "commands" : "sides", pool);
        baselines.count = MIN(baselines.count, 1U);
    }
    set_baselines(side, baselines);
    /* Saved results need not say what it was. */
    if (is_command && !*side->command)
        side->command = side->name;
}

/* It has its baseline already. */
static void relate_scheme(struct side *side, struct pool *pool)
{
    if (is_called(side, NATIVE)) {
        side->title = "unencrypted";
    } else if (strncmp(side->name, IMAGE, strlen(IMAGE)) == 0) {
        side->role = SIDE_IMAGE;
        side->title =
            pool_text(pool, "%s on a loop device", *side->filesystem ? side->filesystem : "ext4");
    } else {
        side->role = SIDE_SCHEME;
    }
}

/* Unless the draft names baselines, plain is compared with native, and the others with plain. */
static void relate_variant(struct side *side, const struct draft *draft, struct pool *pool)
{
    const struct texts named = draft_list(draft, "baselines", pool);
    const char *usual = is_called(side, PLAIN) || is_called(side, NATIVE) ? NATIVE : PLAIN;
    const char *mode = strrchr(side->cipher, '-');

    set_baselines(side, named.count ? named : (struct texts){1, &usual});
    if (is_called(side, NATIVE)) {
        side->title = "bare directory";
    } else if (is_called(side, PLAIN)) {
        side->title = "plain in measfs";
        side->role = named.count ? SIDE_PLAIN : SIDE_MOUNT;
    } else if (is_called(side, ENCRYPTED)) {
        side->title = mode ? pool_text(pool, ENCRYPTED ", %s", mode + 1) : ENCRYPTED;
        side->role = SIDE_ENCRYPTED;
    }
}

void lineup_relate(struct group *group, const struct draft *draft, struct pool *pool)
{
    for (struct side *side = group->sides; side < group->sides + group->side_count; side++) {
        if (has_own_sides(draft))
            relate_own_side(side, draft, pool);
        else if (draft_has(draft, "with"))
            relate_scheme(side, pool);
        else
            relate_variant(side, draft, pool);
    }
}
