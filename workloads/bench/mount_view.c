/* Reads a mount's stats.json. */
#include "workloads/bench/document.h"
#include "workloads/bench/run.h"

#include <math.h>

int observe_mount(struct observation *seen, const char *path, struct pool *pool,
                  struct error *error)
{
    struct mount_view *mount = &seen->mount;
    json_t *stats;
    const int err = json_load_object(path, JSON_FILE_MAX_BYTES, &stats, error);
    const json_t *verdict = json_object_get(stats, "verdict");

    for (enum prof_flow which = 0; which < PROF_FLOWS; which++) {
        const json_t *flow =
            json_object_get(json_object_get(stats, "evidence"), prof_flow_name(which));

        mount->requests += number_at(flow, "requests");
        seen->backing_bytes = fmax(seen->backing_bytes, number_at(flow, "backing_bytes"));
        for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
            char key[32];

            snprintf(key, sizeof(key), "%s_s", prof_layer_name(layer));
            mount->layer_s[layer] += number_at(flow, key);
        }
    }
    if (json_number_value(json_array_get(json_object_get(verdict, "cost_range"), 1)) < 1 &&
        strcmp(text_at(verdict, "crypto"), "unused") != 0)
        mount->predicted_cost = number_at(verdict, "cost");
    mount->transport = pool_text(pool, "%s", text_at(stats, "transport"));
    mount->warnings = texts_at(verdict, "warnings", pool);
    json_decref(stats);
    return err;
}
