#include "workloads/experiment/guard.h"

#include "base/text.h"
#include "workloads/load/children.h"
#include "workloads/scheme/catalog.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>

/* Not the program's name, so that "killall -9 measfs" leaves the runner to clear up. */
#define RUNNER_NAME "cost-runner"

static const int watched_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGCHLD};

static int become_runner(bool isolates_mounts, pid_t guard, const sigset_t *blocked)
{
    setpgid(0, 0);
    prctl(PR_SET_NAME, RUNNER_NAME);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != guard)
        _exit(EXIT_FAILURE);
    /* Outside the terminal's foreground, it still has to print there. */
    signal(SIGTTOU, SIG_IGN);
    sigprocmask(SIG_SETMASK, blocked, NULL);
    if (isolates_mounts && unshare(CLONE_NEWNS) == 0)
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL);
    return IN_RUNNER;
}

static int await_runner(pid_t runner, const sigset_t *watched)
{
    while (!process_has_ended(runner)) {
        const int signal = sigwaitinfo(watched, NULL);

        if (signal == SIGTSTP) {
            kill(runner, SIGSTOP);
            raise(SIGSTOP);
            kill(runner, SIGCONT);
        } else if (signal > 0 && signal != SIGCHLD) {
            kill(runner, signal);
        }
    }
    return process_wait(runner, NULL);
}

/* A place that does not exist is for the runner to report. */
static void sweep_all(struct texts places)
{
    char place[PATH_MAX];

    for (size_t i = 0; i < places.count; i++)
        if (realpath(places.items[i], place))
            schemes_sweep(place);
}

int guard_fork(struct texts places, bool isolates_mounts, struct error *error)
{
    const pid_t guard = getpid();
    struct children older = {1, {guard}};
    sigset_t watched, blocked;
    pid_t runner;
    int status;

    sweep_all(places);
    /* It may have been inherited as ignored. */
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&watched);
    for (size_t i = 0; i < COUNT_OF(watched_signals); i++)
        sigaddset(&watched, watched_signals[i]);
    sigprocmask(SIG_BLOCK, &watched, &blocked);
    children_add_descendants(&older);
    children_adopt();
    runner = fork();
    if (runner <= 0)
        return runner ? fail_errno(error, -errno, "cannot start a process")
                      : become_runner(isolates_mounts, guard, &blocked);
    status = await_runner(runner, &watched);
    if (status <= PROCESS_SIGNALLED)
        return status < 0 ? fail_errno(error, status, "cannot wait for the experiment") : status;
    children_end(&older);
    sweep_all(places);
    return fail(error, -EINTR, "the experiment was ended by the signal %s",
                strsignal(status - PROCESS_SIGNALLED));
}
