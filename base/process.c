#include "base/process.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_CHECK_MS 50

static bool redirect(int from, int to)
{
    return !from || dup2(from, to) >= 0;
}

/* Reports through `report_fd` why it could not, since that is closed by a successful exec. */
static _Noreturn void become(const struct process_setup *setup, int report_fd)
{
    const int null_fd = setup->is_users ? 0 : open("/dev/null", O_RDWR | O_CLOEXEC);
    sigset_t none;
    int error;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (const char *const *setting = setup->environment; setting && *setting; setting++)
        putenv((char *)*setting);
    if ((setup->is_users || (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0)) &&
        redirect(setup->input_fd ? setup->input_fd : null_fd, STDIN_FILENO) &&
        redirect(setup->output_fd ? setup->output_fd : null_fd, STDOUT_FILENO) &&
        redirect(setup->error_fd, STDERR_FILENO) &&
        (!setup->directory || chdir(setup->directory) == 0))
        execvp(setup->argv[0], (char *const *)setup->argv);
    error = errno;
    _exit(write(report_fd, &error, sizeof(error)) < 0 ? 126 : 127);
}

pid_t process_start(const struct process_setup *setup)
{
    int ends[2], error = 0;
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    child = fork();
    if (child == 0)
        become(setup, ends[1]);
    error = child < 0 ? errno : 0;
    close(ends[1]);
    if (child > 0 && TEMP_FAILURE_RETRY(read(ends[0], &error, sizeof(error))) > 0)
        process_wait(child, NULL);
    close(ends[0]);
    return error ? -error : child;
}

bool process_ends_within(pid_t child, int milliseconds)
{
    struct pollfd ended = {.fd = (int)syscall(SYS_pidfd_open, child, 0), .events = POLLIN};
    const bool has_ended = ended.fd < 0 || poll(&ended, 1, milliseconds) > 0;

    if (ended.fd >= 0)
        close(ended.fd);
    return has_ended;
}

int process_wait(pid_t child, const atomic_bool *stop)
{
    int status;

    for (int signal = SIGTERM; stop && !process_ends_within(child, STOP_CHECK_MS);) {
        if (*stop) {
            kill(-child, signal);
            signal = SIGKILL;
        }
    }
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : PROCESS_SIGNALLED + WTERMSIG(status);
}

bool process_has_ended(pid_t child)
{
    siginfo_t ended = {0};

    return waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid;
}

struct process_name process_name(pid_t process)
{
    struct process_name name = {""};
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/comm", process);
    read_path_to_end(path, name.text, sizeof(name.text) - 1);
    name.text[strcspn(name.text, "\n")] = '\0';
    return name;
}
