#include "workloads/experiment/plan.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int fd = memfd_create("plan", MFD_CLOEXEC);
    struct error error = {""};
    struct pool pool = {0};
    struct plan plan;
    const char *key = NULL;
    char path[64];

    require(write(fd, data, size) == (ssize_t)size);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (plan_read(&plan, path, &pool, &error) != 0) {
        require(error.text[0]);
    } else if (plan_finish(&plan, &key, &pool, &error) != 0) {
        require(key && error.text[0]);
    } else {
        require(plan.workloads.count > 0 && (plan.targets.count > 0) != (plan.sides.count > 0));
        require((plan.duration_s > 0) != plan.is_timed && plan.runs <= MAX_RUNS);
    }
    pool_release(&pool);
    close(fd);
    return 0;
}
