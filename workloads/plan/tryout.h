/* Which of the schemes that a draft asks for this machine and user can have. */
#pragma once

#include "workloads/plan/plan.h"

struct usable_schemes {
    size_t count;
    bool has_images; /* on a model: it can be made a disk, and so all sides get a filesystem */

    /* The fields are those of struct side. */
    struct usable_scheme {
        const char *name;
        const struct scheme *scheme; /* which may be the fallback of the one that was named */
        const char *settings, *filesystem, *setup, *condition;
        bool needs_other_filesystem;
    } items[MAX_SCHEMES];
};

/*
 * Sets each scheme up once for the target. One that fails is added to the plan's skipped ones. None
 * may be left.
 */
int schemes_try_out(struct usable_schemes *usable, struct plan *plan, const struct target *target,
                    struct pool *pool, struct error *error);
