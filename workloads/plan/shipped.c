#include "workloads/plan/shipped.h"

#include <string.h>

/* The bytes of postgres.json, which the build puts here. */
extern const unsigned char postgres_plan[];
extern const size_t postgres_plan_size;

json_t *shipped_plan(const char *name)
{
    if (strcmp(name, "hdd-vs-nvme") == 0)
        return json_pack("{ss ss}", "workloads", "seq-read,seq-write,rand-read,rand-write",
                         "targets", "hdd,nvme");
    if (strcmp(name, "dd-vs-database") == 0)
        return json_pack("{ss ss}", "workloads", "dd,database", "targets", "hdd");
    return NULL;
}

bool is_shipped_workload(const char *name)
{
    return strcmp(name, "postgres") == 0;
}

json_t *shipped_workload(const char *name)
{
    return is_shipped_workload(name)
               ? json_loadb((const char *)postgres_plan, postgres_plan_size, 0, NULL)
               : NULL;
}
