#include "fs/keys/user_dirs.h"

#include "fs/backing/tree.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_absolute(const char *path)
{
    return path && path[0] == '/';
}

void user_dir_locate(char directory[PATH_MAX], const char *variable, const char *in_home,
                     const char *name)
{
    const char *chosen = getenv(variable), *home = getenv("HOME");
    int length = PATH_MAX;

    /* A mount from fstab has no HOME. */
    if (!is_absolute(home)) {
        const struct passwd *user = getpwuid(geteuid());

        home = user ? user->pw_dir : NULL;
    }
    if (is_absolute(chosen))
        length = snprintf(directory, PATH_MAX, "%s/%s", chosen, name);
    else if (is_absolute(home))
        length = snprintf(directory, PATH_MAX, "%s/%s/%s", home, in_home, name);
    if (length >= PATH_MAX)
        directory[0] = '\0';
}

/* This is the user's own path, so its symlinks are followed. */
int user_dir_make(struct request *req, const char *directory)
{
    char path[PATH_MAX];
    char *rest = path;
    const char *name;
    int fd = open("/", O_PATH | O_CLOEXEC);

    snprintf(path, sizeof(path), "%s", directory);
    if (fd < 0)
        return -errno;
    while (fd >= 0 && (name = strsep(&rest, "/"))) {
        int parent = fd;

        if (!*name)
            continue;
        fd = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT) {
            int readable = backing_reopen(req, parent, O_RDONLY);

            fd = readable < 0 ? readable : tree_open_private_dir(req, readable, name, true);
            backing_close(req, readable);
        } else if (fd < 0) {
            fd = -errno;
        }
        close(parent);
    }
    return fd;
}
