#include "workloads/scheme/stacked.h"

#include "workloads/scheme/canary.h"
#include "workloads/scheme/folder.h"
#include "workloads/scheme/scratch.h"

#include <fts.h>
#include <sys/stat.h>

static struct path source_of(const struct site *site)
{
    return *site->store.text ? site->store : folder_path(site->folder.text, SOURCE_NAME);
}

int stacked_make(struct site *site, struct error *error)
{
    const bool has_store = *site->store.text;
    const int err = scratch_make(
        site, (const char *[]){MOUNT_NAME, has_store ? NULL : SOURCE_NAME, NULL}, error);

    site->top = folder_path(site->folder.text, MOUNT_NAME);
    if (err)
        return err;
    if (has_store &&
        symlink(site->store.text, folder_path(site->folder.text, SOURCE_NAME).text) != 0)
        return fail_errno(error, -errno, "cannot make a link in %s", site->folder.text);
    return scratch_make_key(site, KEY_NAME, error);
}

static int sync_filesystem(const char *folder)
{
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return close_after(fd, errno_unless(fd >= 0 && syncfs(fd) == 0));
}

/* The first sync only hands mapped pages to the daemon, since FUSE does not pass it on. */
int stacked_flush(const struct site *site)
{
    const int err = sync_filesystem(site->top.text);

    if (err)
        return err;
    return *site->store.text ? folder_flush(site->store.text) : sync_filesystem(site->folder.text);
}

int stacked_evict(const struct site *site)
{
    const int err = folder_evict(site->top.text);

    return err ? err : folder_evict(source_of(site).text);
}

/* Its name may be hidden, so every stored file of about its size is looked at. */
int stacked_stores_plainly(const struct site *site, const struct canary *canary)
{
    struct path source = source_of(site);
    FTS *tree = fts_open((char *[]){source.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int result = -ENOENT;

    for (const FTSENT *entry; tree && result <= 0 && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_F && entry->fts_statp->st_size >= CANARY_BYTES &&
            entry->fts_statp->st_size <= MOST_STORED_CANARY_BYTES) {
            const int found = canary_is_in(canary, entry->fts_path, 0);

            /* One that cannot be read is a file that the user's command has closed to us. */
            result = found < 0 ? result : found;
        }
    }
    if (tree)
        fts_close(tree);
    return result;
}

void stacked_remove(struct site *site)
{
    child_mount_stop(&site->mount, NULL);
    scratch_remove(site);
}
