/* Finds a workload among the rows of micro.c, macro.c and external.c. */
#include "base/text.h"
#include "workloads/load/worker.h"

#include <string.h>

const struct workload *workload_named(const char *text)
{
    const struct workload *const tables[] = {micro_workloads, macro_workloads, external_workloads};
    const size_t length = strcspn(text, "=");

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct workload *workload = tables[i]; workload->name; workload++)
            if (strlen(workload->name) == length && strncmp(workload->name, text, length) == 0)
                return workload;
    return NULL;
}
