#include "workloads/load/children.h"

#include "base/clock.h"
#include "base/process.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long they have between SIGTERM and SIGKILL. */
#define GRACE_NS (2 * NS_PER_S)

void children_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void children_add(struct children *children, pid_t process, pid_t thread)
{
    char path[64], *word = NULL;
    size_t size = 0;
    FILE *in;

    snprintf(path, sizeof(path), "/proc/%d/task/%d/children", process, thread);
    in = fopen(path, "re");
    while (in && children->count < MAX_CHILDREN && getdelim(&word, &size, ' ', in) > 1)
        children->pids[children->count++] = (pid_t)strtol(word, NULL, 10);
    free(word);
    if (in)
        fclose(in);
}

void children_add_all(struct children *children, pid_t process)
{
    char path[64];
    DIR *threads;

    snprintf(path, sizeof(path), "/proc/%d/task", process);
    threads = opendir(path);
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            children_add(children, process, (pid_t)strtol(entry->d_name, NULL, 10));
    if (threads)
        closedir(threads);
}

void children_add_descendants(struct children *children)
{
    for (size_t i = 0; i < children->count; i++)
        children_add_all(children, children->pids[i]);
}

bool children_include(const struct children *children, pid_t pid)
{
    for (size_t i = 0; i < children->count; i++)
        if (children->pids[i] == pid)
            return true;
    return false;
}

void children_reap(pid_t awaited)
{
    siginfo_t ended = {0};

    while (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid &&
           ended.si_pid != awaited)
        process_wait(ended.si_pid, NULL);
}

/* Returns false if there was none to end. One that became another user may be out of our reach. */
static bool end_generation(const struct children *spared, uint64_t deadline_ns)
{
    struct children all = {0};
    size_t count = 0;

    children_add_all(&all, getpid());
    for (size_t i = 0; i < all.count; i++)
        if (!children_include(spared, all.pids[i]) && getpgid(all.pids[i]) != getpgrp() &&
            kill(all.pids[i], SIGTERM) == 0)
            all.pids[count++] = all.pids[i];
    for (size_t i = 0; i < count; i++) {
        const uint64_t now_ns = monotonic_ns();

        if (now_ns >= deadline_ns ||
            !process_ends_within(all.pids[i], (int)((deadline_ns - now_ns) / NS_PER_MS)))
            kill(all.pids[i], SIGKILL);
        process_wait(all.pids[i], NULL);
    }
    return count > 0;
}

void children_end(const struct children *spared)
{
    const uint64_t deadline_ns = monotonic_ns() + GRACE_NS;

    /* What one generation started becomes the next. */
    while (end_generation(spared, deadline_ns))
        continue;
}
