#include "workloads/experiment/lineup.h"

#include "base/log.h"
#include "workloads/experiment/room.h"
#include "workloads/scheme/catalog.h"

#include <sys/param.h>

/* Two of the sides may be baselines. */
#define MAX_SCHEMES (MAX_SIDES - 2)

/* Enough for a filesystem with a journal. */
#define TRIAL_IMAGE_BYTES (16 * MIB)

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

static bool asks_for_direct_io(const struct plan *plan)
{
    for (size_t i = 0; i < plan->cache.count; i++)
        if (strcmp(plan->cache.items[i], "direct") == 0)
            return true;
    return false;
}

/* Sets the side's scheme to the one that worked, which may be a fallback. */
static int try_out(struct lineup_side *side, const struct experiment *experiment, const char *place,
                   struct error *error)
{
    struct site site = {.scheme = side->scheme,
                        .place = place,
                        .settings = settings_in(side->name),
                        .cipher = "",
                        .device = "",
                        .options = pool_text(experiment->pool, "crypto=%s,transport=calibrated",
                                             experiment->plan.crypto),
                        .image_bytes = TRIAL_IMAGE_BYTES,
                        .is_direct = asks_for_direct_io(&experiment->plan)};
    int err = site.scheme->make(&site, error);

    if (!err && site.scheme->reopen)
        err = site.scheme->reopen(&site, error);
    site.scheme->remove(&site);
    side->setup = pool_text(experiment->pool, "%s", site.setup);
    side->baseline = site.scheme->is_on_image ? IMAGE_SIDE : NATIVE_SIDE;
    if (err != -EOPNOTSUPP || !site.scheme->fallback || geteuid() != 0)
        return err;
    side->scheme = site.scheme->fallback;
    return try_out(side, experiment, place, error);
}

static bool has_twin(const struct lineup *chosen, const struct lineup_side *side)
{
    for (size_t i = 0; i < chosen->count; i++)
        if (chosen->sides[i].scheme == side->scheme &&
            strcmp(chosen->sides[i].setup, side->setup) == 0)
            return true;
    return false;
}

static int consider(struct lineup *chosen, struct wish wish, struct experiment *experiment,
                    const char *place, struct error *error)
{
    struct lineup_side side = {.name = wish.name, .scheme = scheme_named(wish.name)};
    int err;

    if (wish.is_tuning && was_skipped(experiment, side.scheme->name))
        return 0;
    /* Without this, a full disk could pass for a program that does not work here. */
    err = room_check(place, wish.name, 2.0 * TRIAL_IMAGE_BYTES, error);
    if (err)
        return err;
    err = try_out(&side, experiment, place, error);
    if (job_is_interrupted)
        return fail(error, -EINTR, "interrupted");
    if (err == -ENOSPC || err == -EDQUOT)
        return fail_in(error, err, "%s", wish.name);
    if (err) {
        experiment->skipped[experiment->skipped_count++] =
            (struct skipped){wish.name, pool_text(experiment->pool, "%s", error->text)};
        log_line(LOG_NOTICE, "%s is skipped: %s", wish.name, error->text);
    } else if (!wish.is_tuning || !has_twin(chosen, &side)) {
        chosen->sides[chosen->count++] = side;
    }
    return 0;
}

static void add_with_baselines(struct lineup *lineup, const struct lineup *chosen)
{
    bool needs_image = false;

    for (size_t i = 0; i < chosen->count; i++)
        needs_image |= chosen->sides[i].scheme->is_on_image;
    *lineup = (struct lineup){1, {{NATIVE_SIDE, &directory_scheme, "", ""}}};
    if (needs_image)
        lineup->sides[lineup->count++] =
            (struct lineup_side){IMAGE_SIDE, &image_scheme, NATIVE_SIDE, ""};
    for (size_t i = 0; i < chosen->count; i++)
        lineup->sides[lineup->count++] = chosen->sides[i];
}

int lineup_choose(struct lineup *lineup, struct experiment *experiment, const char *place,
                  struct error *error)
{
    const struct texts list = experiment->plan.schemes;
    struct lineup chosen = {0};
    struct wishes wishes = {0};
    int err;

    for (size_t i = 0; i < list.count; i++)
        spell_out(&wishes, list.items[i], experiment->pool);
    if (wishes.count > MAX_SCHEMES)
        return fail(error, -E2BIG, "--with: at most %d schemes and settings can take turns",
                    MAX_SCHEMES);
    if (access(place, W_OK | X_OK) != 0)
        return fail_errno(error, -errno, "cannot make a scratch folder in %s", place);
    err = pool_check(experiment->pool, error);
    for (size_t i = 0; !err && i < wishes.count; i++)
        err = consider(&chosen, wishes.items[i], experiment, place, error);
    if (!err && chosen.count == 0)
        return fail(error, -ENOPKG, "every scheme was skipped, so there is nothing to measure");
    add_with_baselines(lineup, &chosen);
    return err;
}
