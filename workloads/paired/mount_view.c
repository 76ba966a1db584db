#include "workloads/paired/mount_view.h"

#include "prof/report/report.h"
#include "prof/report/saved.h"

#include <math.h>
#include <stdlib.h>

static void read_evidence(struct mount_view *view, const struct evidence *evidence,
                          struct pool *pool)
{
    struct verdict verdict;

    for (const struct flow *flow = evidence->flows; flow < evidence->flows + PROF_FLOWS; flow++) {
        view->requests += flow->requests;
        view->backing_bytes = fmax(view->backing_bytes, flow->backing_bytes);
        view->layer_s[PROF_FUSE] += flow->fuse_s;
        view->layer_s[PROF_CRYPTO] += flow->crypto_s;
        view->layer_s[PROF_BACKING] += flow->backing_s;
        view->layer_s[PROF_DAEMON] += flow->daemon_s;
    }
    view->evidence = *evidence;
    verdict_of_run(evidence, &verdict);
    if (verdict.mount.crypto != CRYPTO_UNUSED && !finding_lacks_data(&verdict.mount))
        view->predicted_cost = verdict.mount.cost;
    for (size_t i = 0; i < COST_PARTS; i++)
        view->shares[i] = verdict.mount.shares[i];
    view->warnings.items = pool_alloc(pool, sizeof(verdict.warnings));
    for (size_t i = 0; view->warnings.items && verdict.warnings[i]; i++)
        view->warnings.items[view->warnings.count++] = verdict.warnings[i];
}

int mount_view_take(struct mount_view *view, const struct side *side, struct pool *pool,
                    struct error *error)
{
    struct saved_snapshot *saved;
    int err;

    *view = (struct mount_view){.predicted_cost = NAN, .transport = "", .gcm_library = ""};
    if (!side->is_mounted)
        return 0;
    err =
        saved_snapshot_load(&saved, stage_path(&side->stage, "mnt/.measfs/stats.json").text, error);
    if (err)
        return fail_in(error, err, "%s", side->name);
    read_evidence(view, &saved->evidence, pool);
    view->transport = transport_name(&saved->snapshot);
    if (saved->snapshot.setup.gcm_library)
        view->gcm_library = pool_text(pool, "%s", saved->snapshot.setup.gcm_library);
    saved_snapshot_free(saved);
    return pool_check(pool, error);
}
