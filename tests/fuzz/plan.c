#include "workloads/bench/plan.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *plan = json_loadb((const char *)data, size, JSON_REJECT_DUPLICATES, NULL);
    const char *key = NULL;
    char why[512] = "";

    if (json_is_object(plan) && plan_normalise(plan, &key, why, sizeof(why)) == 0) {
        require(count_at(plan, "workloads") > 0 && count_at(plan, "targets") > 0);
        require(plan_number(plan, "duration") > 0 && plan_number(plan, "runs") <= MAX_RUNS);
    } else if (json_is_object(plan)) {
        require(key && why[0]);
    }
    json_decref(plan);
    return 0;
}
