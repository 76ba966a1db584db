#include "workloads/results/saving.h"

#include "base/text.h"

#include <stdlib.h>
#include <sys/stat.h>

/* Returns `fd`. A filesystem that refuses leaves the file to root, which loses nothing. */
static int give_to_caller(int fd)
{
    const char *user = getenv("SUDO_UID"), *group = getenv("SUDO_GID");
    uint64_t uid, gid;

    if (fd >= 0 && geteuid() == 0 && user && group && text_to_number(user, 0, UINT32_MAX, &uid) &&
        text_to_number(group, 0, UINT32_MAX, &gid) && fchown(fd, (uid_t)uid, (gid_t)gid) != 0)
        errno = 0;
    return fd;
}

int saving_open_folder(int dir_fd, const char *path)
{
    const bool is_new = mkdirat(dir_fd, path, ACCESSPERMS) == 0;
    /* Nobody is to get another folder, by putting a link in the new one's place. */
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (is_new ? O_NOFOLLOW : 0);
    const int fd = is_new || errno == EEXIST ? openat(dir_fd, path, flags) : -1;

    if (fd < 0)
        return -errno;
    return is_new ? give_to_caller(fd) : fd;
}

int saving_create(int dir_fd, const char *name)
{
    int fd;

    unlinkat(dir_fd, name, 0);
    fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    return fd < 0 ? -errno : give_to_caller(fd);
}

int saving_replace(int dir_fd, const char *name, int (*write)(const void *content, FILE *out),
                   const void *content)
{
    char partial[NAME_MAX];
    FILE *out;
    int fd, err;

    snprintf(partial, sizeof(partial), ".%s.partial", name);
    fd = saving_create(dir_fd, partial);
    if (fd < 0)
        return fd;
    out = fdopen(fd, "w");
    err = out ? write(content, out) : close_after(fd, -ENOMEM);
    if (!err && (fflush(out) != 0 || ferror(out) || fsync(fd) != 0 ||
                 renameat(dir_fd, partial, dir_fd, name) != 0))
        err = errno ? -errno : -EIO;
    if (out)
        fclose(out);
    if (err)
        unlinkat(dir_fd, partial, 0);
    return err;
}

struct results_form {
    const struct analysis *analysis;
    results_writer *write;
};

static int write_form(const void *content, FILE *out)
{
    const struct results_form *form = content;

    return form->write(form->analysis, out);
}

int results_save(const struct analysis *analysis, int dir_fd, const char *name,
                 results_writer *write)
{
    return saving_replace(dir_fd, name, write_form, &(struct results_form){analysis, write});
}

int saving_set_aside(int dir_fd)
{
    static const char *const names[] = {RESULTS_NAME, "results.csv", "report.html", "charts"};
    char folder[32];
    int number = 0, fd, err = 0;

    do
        snprintf(folder, sizeof(folder), "earlier-%d", ++number);
    while (faccessat(dir_fd, folder, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    fd = saving_open_folder(dir_fd, folder);
    if (fd < 0)
        return fd;
    for (size_t i = 0; !err && i < COUNT_OF(names); i++)
        err = errno_unless(renameat(dir_fd, names[i], fd, names[i]) == 0 || errno == ENOENT);
    return close_after(fd, err ? err : number);
}
