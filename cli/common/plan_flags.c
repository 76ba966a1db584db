#include "cli/common/plan_flags.h"

#include "cli/common/output.h"

#include <string.h>

static const char *const plan_keys[FLAG_COUNT] = {
    [FLAG_WORKLOAD] = "workloads", [FLAG_TARGET] = "targets",
    [FLAG_VARIANT] = "variants",   [FLAG_CIPHER] = "ciphers",
    [FLAG_CACHE] = "cache",        [FLAG_BLOCK_SIZE] = "block_size",
    [FLAG_THREADS] = "threads",    [FLAG_QUEUE_DEPTH] = "queue_depth",
    [FLAG_SYNC] = "sync",          [FLAG_SIZE] = "size",
    [FLAG_RUNS] = "runs",          [FLAG_MAX_RUNS] = "max_runs",
    [FLAG_DURATION] = "duration",  [FLAG_SEED] = "seed",
    [FLAG_SCRATCH] = "scratch",    [FLAG_CRYPTO] = "crypto",
};

const char *plan_key_of(enum flag flag)
{
    return plan_keys[flag];
}

int plan_take_flags(struct plan *plan, const struct arguments *arguments, const char *path,
                    struct pool *pool)
{
    const char *key = "";
    struct error error;
    int err;

    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        struct texts values = {0, (const char *[MAX_GIVEN_FLAGS]){0}};

        for (size_t i = 0; plan_keys[flag] && i < arguments->given_count; i++)
            if (arguments->given[i].flag == flag)
                values.items[values.count++] = arguments->given[i].value;
        if (values.count && !plan_override(plan, plan_keys[flag], values))
            return wrong_call(arguments->command, "--%s: its value is not UTF-8", flag_name(flag));
    }
    err = plan_finish(plan, &key, pool, &error);
    if (!err)
        return STATUS_OK;
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        if (plan_keys[flag] && strcmp(plan_keys[flag], key) == 0 &&
            (arguments->flags[flag] || !path))
            return wrong_call(arguments->command, "--%s: %s", flag_name(flag), error.text);
    return conclude(fail_in(&error, err, "%s: line %u: \"%s\"", path, plan_line_of(path, key), key),
                    &error);
}
