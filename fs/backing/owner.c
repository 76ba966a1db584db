#include "fs/backing/owner.h"

#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The process gets the inode as its standard input, and writes its answer to its output. */
#define INODE_PATH "/proc/self/fd/0"

struct answer {
    ssize_t size; /* or a negative errno */
    char bytes[OWNER_LOOK_BYTES];
};

/* The process is a new run of our program, so that it has one thread and holds no key. */
ssize_t owner_look(int fd, const char *xattr, void *into, size_t size)
{
    const char *const argv[] = {"/proc/self/exe", OWNER_LOOK_FLAG, xattr, NULL};
    struct answer answer = {.size = -EACCES};
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    child = process_start(&(struct process_setup){argv, .input_fd = fd, .output_fd = ends[1]});
    close(ends[1]);
    if (child > 0 && TEMP_FAILURE_RETRY(read(ends[0], &answer, sizeof(answer))) != sizeof(answer))
        answer.size = -EACCES;
    close(ends[0]);
    if (child > 0)
        process_wait(child, NULL);
    if (answer.size < 0)
        return answer.size;
    if (xattr && (size_t)answer.size > size)
        return -ERANGE;
    size = MIN(size, (size_t)answer.size);
    memcpy(into, answer.bytes, size);
    return (ssize_t)size;
}

static bool write_setting(const char *path, const char *text)
{
    const int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && write(fd, text, strlen(text)) > 0 && close(fd) == 0;
}

static bool enter_user_namespace(void)
{
    char user[32], group[32];

    snprintf(user, sizeof(user), "0 %u 1", geteuid());
    snprintf(group, sizeof(group), "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", user) && write_setting("/proc/self/gid_map", group);
}

static ssize_t look(const char *xattr, char bytes[OWNER_LOOK_BYTES])
{
    const int fd = xattr ? -1 : open(INODE_PATH, O_RDONLY | O_NOATIME | O_CLOEXEC);

    if (xattr)
        return getxattr(INODE_PATH, xattr, bytes, OWNER_LOOK_BYTES);
    return fd < 0 ? -1 : read(fd, bytes, OWNER_LOOK_BYTES);
}

void owner_look_main(const char *xattr)
{
    struct answer answer = {.size = -EACCES};

    if (enter_user_namespace()) {
        answer.size = look(xattr, answer.bytes);
        if (answer.size < 0)
            answer.size = -errno;
    }
    _exit(write(STDOUT_FILENO, &answer, sizeof(answer)) < 0);
}
