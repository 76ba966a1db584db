#include "workloads/scheme/scratch.h"

#include "base/log.h"
#include "workloads/load/job.h"
#include "workloads/load/program.h"
#include "workloads/scheme/folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#define SCRATCH_PREFIX "measfs-bench-"

static struct path marker_of(const char *folder)
{
    return folder_path(folder, basename(folder));
}

/* Returns -ENOENT if another run swept the folder away before it was locked. */
static int claim(struct site *site)
{
    const struct path marker = marker_of(site->folder.text);
    const int fd = open(marker.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return -errno;
    /* Where there are no locks, no sweeper gets one either. */
    flock(fd, LOCK_EX);
    if (access(marker.text, F_OK) != 0)
        return close_after(fd, -errno);
    site->lock_fd = fd;
    return 0;
}

static int make_claimed(struct site *site)
{
    int err = -ENOENT;

    while (err == -ENOENT) {
        site->folder = folder_path(site->place, SCRATCH_PREFIX "XXXXXX");
        if (!mkdtemp(site->folder.text)) {
            site->folder.text[0] = '\0';
            return -errno;
        }
        err = claim(site);
    }
    return err;
}

int scratch_make(struct site *site, const char *const *names, struct error *error)
{
    int err = make_claimed(site);

    for (; !err && *names; names++)
        err = folder_make(site->folder.text, *names, site->is_shared);
    if (!err && site->is_shared)
        err = errno_unless(chmod(site->folder.text, 0711) == 0);
    return err ? fail_errno(error, err, "cannot make a scratch folder in %s", site->place) : 0;
}

/* The marker goes last, so that whatever outlives this call is still known to be ours. */
static void remove_claimed(const char *folder, int lock_fd)
{
    const struct path mountpoint = folder_path(folder, MOUNT_NAME);
    bool is_empty;

    if (is_mount_point(mountpoint.text))
        unmount_lazily(mountpoint.text);
    is_empty = folder_empty(folder, basename(folder));
    /* NFS keeps a file that is deleted while open under another name. */
    if (lock_fd)
        close(lock_fd);
    if (is_empty)
        unlink(marker_of(folder).text);
    if (rmdir(folder) != 0 && errno != ENOENT)
        log_line(
            LOG_WARNING,
            "the scratch folder %s is left, since something in it is mounted or cannot be deleted",
            folder);
}

void scratch_remove(struct site *site)
{
    if (*site->folder.text)
        remove_claimed(site->folder.text, site->lock_fd);
    site->lock_fd = 0;
}

static void sweep_one(const char *folder, void (*release)(const char *folder))
{
    struct stat attr;
    int fd;

    if (lstat(folder, &attr) != 0 || !S_ISDIR(attr.st_mode) || attr.st_uid != geteuid())
        return;
    fd = open(marker_of(folder).text, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* Without a marker, it is ours only if it is still as mkdtemp() left it: private and empty. */
    if (fd < 0 && (attr.st_mode & ACCESSPERMS) == S_IRWXU)
        rmdir(folder);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) != 0) {
        close_after(fd, 0);
        return;
    }
    release(folder);
    remove_claimed(folder, fd);
}

void scratch_sweep(const char *place, void (*release)(const char *folder))
{
    DIR *entries = opendir(place);

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (fnmatch(SCRATCH_PREFIX "??????", entry->d_name, 0) == 0)
            sweep_one(folder_path(place, entry->d_name).text, release);
    if (entries)
        closedir(entries);
}

int scratch_make_key(const struct site *site, const char *name, struct error *error)
{
    char key[SCRATCH_KEY_BYTES];
    int err = errno_unless(getrandom(key, sizeof(key), 0) == sizeof(key));

    /* Each byte keeps six of its random bits. */
    for (size_t i = 0; !err && i < sizeof(key); i++)
        key[i] = (char)('0' + (key[i] & 63));
    if (!err)
        err = folder_write(site->folder.text, name, O_CREAT, key, sizeof(key));
    return err ? fail_errno(error, err, "cannot make a key in %s", site->folder.text) : 0;
}

int fail_for_want_of(struct error *error, const char *program, const char *package)
{
    return fail(error, -ENOENT, "the program %s is not on the PATH; install the package %s",
                program, package);
}

int scratch_run(const char *folder, const char *package, const char *const *argv,
                struct error *error)
{
    struct transcript transcript;
    const int err = program_run((struct process_setup){.argv = argv, .directory = folder}, false,
                                &job_is_abandoned, &transcript, error);

    transcript_release(&transcript);
    return err == -ENOENT ? fail_for_want_of(error, argv[0], package)
                          : fail_in(error, err, "while running %s", argv[0]);
}
