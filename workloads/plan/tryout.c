#include "workloads/plan/tryout.h"

#include "base/log.h"
#include "workloads/scheme/catalog.h"
#include "workloads/scheme/folder.h"
#include "workloads/scheme/image.h"

#include <string.h>
#include <sys/param.h>

/* Room for a key, a test file and a small image. */
#define TRYOUT_BYTES (32 * MIB)

/* What the user's list stands for, with nothing twice. */
struct wishes {
    size_t count; /* may be more than there is room for */
    struct wish {
        const char *name;
        bool is_tuning; /* it was not named itself, so it goes without a word if it adds nothing */
    } items[MAX_SCHEMES];
};

static void wish_for(struct wishes *wishes, const char *name, bool is_tuning)
{
    for (size_t i = 0; i < MIN(wishes->count, (size_t)MAX_SCHEMES); i++) {
        if (strcmp(wishes->items[i].name, name) == 0) {
            wishes->items[i].is_tuning &= is_tuning;
            return;
        }
    }
    if (wishes->count++ < MAX_SCHEMES)
        wishes->items[wishes->count - 1] = (struct wish){name, is_tuning};
}

static void spell_out(struct wishes *wishes, const char *text, struct pool *pool)
{
    const struct scheme *scheme = scheme_named(text);

    if (!scheme) {
        for (const struct scheme *const *each = named_schemes; *each; each++)
            wish_for(wishes, (*each)->name, false);
    } else if (asks_for_tuning(text)) {
        wish_for(wishes, scheme->name, false);
        for (const char *const *settings = scheme->tunings; *settings; settings++)
            wish_for(wishes, pool_text(pool, "%s:%s", scheme->name, *settings), true);
    } else {
        wish_for(wishes, text, false);
    }
}

struct tryout {
    struct usable_schemes *usable;
    struct plan *plan;
    const struct target *target;
    const char *place;
    struct pool *pool;
};

static bool asks_for_direct_io(const struct tryout *tryout)
{
    const struct texts states = draft_list(&tryout->plan->draft, "cache", tryout->pool);

    for (size_t i = 0; i < states.count; i++)
        if (caching_named(states.items[i]) == CACHING_DIRECT)
            return true;
    return false;
}

/* Nothing would be deployed on a model or in memory, so nothing stands in the way there. */
static struct deployment deployment_of(const struct tryout *tryout, const struct scheme *scheme)
{
    if (scheme->deployment && is_real_disk(tryout->target))
        return scheme->deployment(tryout->place);
    return (struct deployment){scheme->is_on_image ? "ext4" : "", "", false};
}

/* Fills the rest of `found`, which has its name and scheme. */
static int try_out(const struct tryout *tryout, struct usable_scheme *found, struct error *error)
{
    const struct scheme *scheme = found->scheme;
    const struct deployment deployment = deployment_of(tryout, scheme);
    struct site site = {.scheme = scheme,
                        .place = tryout->place,
                        .settings = settings_in(found->name),
                        .cipher = "",
                        .device = "",
                        .options = tryout->plan->mount_options,
                        .filesystem = deployment.filesystem,
                        .image_bytes =
                            scheme->is_on_image ? image_bytes_for(deployment.filesystem, 0) : 0,
                        .is_direct = asks_for_direct_io(tryout)};
    int err = scheme->make(&site, error);

    if (!err && scheme->reopen)
        err = scheme->reopen(&site, error);
    scheme->remove(&site);
    if (err == -EOPNOTSUPP && scheme->fallback && geteuid() == 0) {
        found->scheme = scheme->fallback;
        return try_out(tryout, found, error);
    }
    found->settings = site.settings;
    found->setup = pool_text(tryout->pool, "%s", site.setup);
    found->filesystem = deployment.filesystem;
    found->condition = deployment.condition;
    found->needs_other_filesystem = deployment.needs_other_filesystem;
    return err;
}

static bool is_usable(const struct usable_schemes *usable, const char *name)
{
    for (size_t i = 0; i < usable->count; i++)
        if (strcmp(usable->items[i].name, name) == 0)
            return true;
    return false;
}

static bool has_twin(const struct usable_schemes *usable, const struct usable_scheme *found)
{
    for (size_t i = 0; i < usable->count; i++)
        if (usable->items[i].scheme == found->scheme &&
            strcmp(usable->items[i].setup, found->setup) == 0)
            return true;
    return false;
}

/* A scheme is listed once, with its first reason. */
static void skip(const struct tryout *tryout, const char *name, const char *why)
{
    struct plan *plan = tryout->plan;
    struct skipped *entry = plan->skipped;

    while (entry < plan->skipped + plan->skipped_count && strcmp(entry->side, name) != 0)
        entry++;
    if (entry < plan->skipped + plan->skipped_count) {
        entry->where = pool_text(tryout->pool, "%s, %s", entry->where, tryout->target->name);
        return;
    }
    plan->skipped[plan->skipped_count++] =
        (struct skipped){name, pool_text(tryout->pool, "%s", why), tryout->target->name};
    log_line(LOG_NOTICE, "%s is skipped: %s", name, why);
}

static int consider(const struct tryout *tryout, struct wish wish, struct error *error)
{
    struct usable_scheme found = {.name = wish.name, .scheme = scheme_named(wish.name)};
    struct usable_schemes *usable = tryout->usable;
    int err;

    /* A model has no filesystem of the user's, whose features a scheme could use. */
    if (tryout->target->is_modelled && found.scheme->fallback)
        found.scheme = found.scheme->fallback;
    if (wish.is_tuning && !is_usable(usable, found.scheme->name))
        return 0;
    /* Without this, a full disk could pass for a program that does not work here. */
    err = folder_check_room(tryout->place, wish.name, TRYOUT_BYTES, error);
    if (err)
        return err;
    err = try_out(tryout, &found, error);
    if (job_is_interrupted)
        return fail(error, -EINTR, "interrupted");
    if (err == -ENOSPC || err == -EDQUOT)
        return fail_in(error, err, "%s", wish.name);
    if (err)
        skip(tryout, wish.name, error->text);
    else if (!wish.is_tuning || !has_twin(usable, &found))
        usable->items[usable->count++] = found;
    return 0;
}

static const char *place_for(const struct plan *plan, const struct target *target)
{
    if (!target->is_modelled)
        return target->directory;
    return *plan->scratch ? plan->scratch : folder_for_model(TRYOUT_BYTES);
}

static bool can_have_images(const struct tryout *tryout)
{
    struct usable_scheme image = {.name = "", .scheme = &image_scheme};

    return try_out(tryout, &image, &(struct error){""}) == 0;
}

int schemes_try_out(struct usable_schemes *usable, struct plan *plan, const struct target *target,
                    struct pool *pool, struct error *error)
{
    const char *place = place_for(plan, target);
    const struct tryout tryout = {usable, plan, target, place, pool};
    const struct texts list = draft_list(&plan->draft, "with", pool);
    struct wishes wishes = {0};
    int err;

    usable->count = 0;
    for (size_t i = 0; i < list.count; i++)
        spell_out(&wishes, list.items[i], pool);
    if (wishes.count > MAX_SCHEMES)
        return fail(error, -E2BIG, "--with: at most %d schemes and settings can take turns",
                    MAX_SCHEMES);
    if (access(place, W_OK | X_OK) != 0)
        return fail_errno(error, -errno, "cannot make a scratch folder in %s", place);
    err = pool_check(pool, error);
    for (size_t i = 0; !err && i < wishes.count; i++)
        err = consider(&tryout, wishes.items[i], error);
    usable->has_images = !err && target->is_modelled && can_have_images(&tryout);
    return err;
}
