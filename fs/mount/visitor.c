#include "fs/mount/visitor.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

int visit_mount(visit_function *visit, const void *context)
{
    pid_t child = fork();
    int status;

    if (child < 0)
        return -errno;
    if (child == 0) {
        /* Above all /dev/fuse: the daemon's death must end the connection, and so our wait. */
        closefrom(STDERR_FILENO + 1);
        _exit(-visit(context));
    }
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}
