#include "tests/fuzz/fuzz.h"
#include "workloads/plan/budget.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int fd = memfd_create("plan", MFD_CLOEXEC);
    struct error error = {""};
    struct pool pool = {0};
    struct draft draft;
    const char *key = NULL;
    char path[64];

    require(write(fd, data, size) == (ssize_t)size);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (draft_read(&draft, path, &pool, &error) != 0) {
        require(error.text[0]);
    } else if (draft_finish(&draft, &key, &pool, &error) != 0) {
        require(key && error.text[0]);
    } else {
        const struct budget budget = budget_for(&draft, (struct extent){1, 1, 2, false});

        require(draft_workloads(&draft, &pool).count > 0);
        require((draft_has(&draft, "targets") || draft_has(&draft, "device")) !=
                (draft_has(&draft, "sides") || draft_has(&draft, "commands")));
        require((budget.run_s > 0) != (budget.group_s > 0));
        require(budget.least_runs <= budget.most_runs && budget.most_runs <= MAX_RUNS);
    }
    pool_release(&pool);
    close(fd);
    return 0;
}
