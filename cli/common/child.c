#include "cli/common/child.h"

#include "fs/util/log.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* As a shell's. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND  127
#define STATUS_SIGNALLED  128

static pid_t start(char **argv, int output_fd, const sigset_t *mask)
{
    const pid_t child = fork();

    if (child == 0) {
        int error;

        sigprocmask(SIG_SETMASK, mask, NULL);
        dup2(output_fd, STDOUT_FILENO);
        execvp(argv[0], argv);
        error = errno;
        log_line(LOG_ERR, "%s: %s", argv[0], strerror(error));
        _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
    }
    return child < 0 ? -errno : child;
}

pid_t child_start(char **argv, int output_fd)
{
    return start(argv, output_fd, NULL);
}

int child_run(char **argv)
{
    const int signals[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t awaited, original;
    int status = 0;
    pid_t child;

    sigemptyset(&awaited);
    for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++)
        sigaddset(&awaited, signals[i]);
    /* Ignored, it would leave no status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &original);
    child = start(argv, STDOUT_FILENO, &original);
    if (child < 0) {
        log_line(LOG_ERR, "%s: %s", argv[0], strerror(-child));
        return STATUS_CANNOT_RUN;
    }
    /* The signals stay blocked, so that none gets between the command and its report. */
    while (waitpid(child, &status, WNOHANG) == 0) {
        const int received = sigwaitinfo(&awaited, NULL);

        if (received == SIGTERM || received == SIGHUP)
            kill(child, received);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
}
