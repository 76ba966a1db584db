/* What a side's mount says of itself after its turns. */
#pragma once

#include "prof/verdict/verdict.h"
#include "workloads/paired/side.h"
#include "workloads/pool.h"

struct mount_view {
    double predicted_cost;     /* NAN if it could not tell, or there was no mount */
    double shares[COST_PARTS]; /* of what encryption costs; all 0 if it is not used */
    double layer_s[PROF_LAYERS];
    double requests;
    double backing_bytes; /* the most that one kind of request moved below the mount */
    const char *transport;
    const char *gcm_library;
    struct texts warnings;
    struct evidence evidence; /* not kept in results.json */
};

/* Also for a side that is not mounted, which has nothing to say. */
int mount_view_take(struct mount_view *view, const struct side *side, struct pool *pool,
                    struct error *error);
