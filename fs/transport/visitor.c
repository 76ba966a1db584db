#include "fs/transport/visitor.h"

#include "base/process.h"

#include <errno.h>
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
    status = process_wait(child, NULL);
    if (status < 0)
        return status;
    return status > PROCESS_SIGNALLED ? -EINTR : -status;
}
