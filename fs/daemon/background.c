#include "fs/daemon/background.h"

#include "base/text.h"
#include "fs/backing/tree.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SYSTEM_ERROR 2 /* as mount(8) */

static int ready_fd = -1;

static _Noreturn void await_child(pid_t child, int fd)
{
    char byte;
    int status;

    if (TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1)
        _exit(EXIT_SUCCESS);
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    log_line(LOG_ERR, "the daemon died while starting");
    _exit(EXIT_SYSTEM_ERROR);
}

int background_begin(void)
{
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    child = fork();
    if (child < 0)
        return -errno;
    close(ends[child ? 1 : 0]);
    if (child)
        await_child(child, ends[0]);
    ready_fd = ends[1];
    return 0;
}

/* All of our own descriptors are close-on-exec, and none that we inherited can be. */
static int close_if_inherited(struct request *req, void *context, int dir_fd, const char *name)
{
    uint64_t fd;

    if (text_to_number(name, STDERR_FILENO + 1, INT_MAX, &fd) && fcntl((int)fd, F_GETFD) == 0)
        close((int)fd);
    return 0;
}

void background_shed_descriptors(struct request *req)
{
    int fd = open("/proc/self/fd", O_PATH | O_CLOEXEC);

    if (fd >= 0) {
        tree_each_name(req, fd, close_if_inherited, NULL);
        close(fd);
    }
}

void background_ready(void)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    setsid();
    log_to_syslog();
    for (int fd = STDIN_FILENO; null_fd >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null_fd, fd);
    if (null_fd >= 0)
        close(null_fd);
    if (write(ready_fd, "", 1) != 1)
        log_line(LOG_WARNING, "the command that started this mount is gone");
    close(ready_fd);
}
