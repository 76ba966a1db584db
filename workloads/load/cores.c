#include "workloads/load/cores.h"

#include <sched.h>

static cpu_set_t allowed;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void note_allowed(void)
{
    sched_getaffinity(0, sizeof(allowed), &allowed);
}

unsigned cores_allowed(void)
{
    pthread_once(&once, note_allowed);
    return (unsigned)CPU_COUNT(&allowed);
}

void core_bind(pthread_t thread, unsigned number)
{
    cpu_set_t chosen;
    size_t core = 0;

    if (cores_allowed() < 2)
        return;
    number %= cores_allowed();
    while (!CPU_ISSET(core, &allowed) || number-- > 0)
        core++;
    CPU_ZERO(&chosen);
    CPU_SET(core, &chosen);
    pthread_setaffinity_np(thread, sizeof(chosen), &chosen);
}

void core_release(void)
{
    pthread_once(&once, note_allowed);
    sched_setaffinity(0, sizeof(allowed), &allowed);
}
