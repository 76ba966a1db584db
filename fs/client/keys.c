#include "fs/client/keys.h"

#include "base/files.h"
#include "crypto/secret.h"
#include "fs/client/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <string.h>

int key_link_open(struct key_link *link, const char *path, const char *control_name,
                  struct error *error)
{
    struct watch watch;
    const int err = watch_begin(&watch, path, control_name, error);

    *link = (struct key_link){.fd = -1, .order = secret_alloc(sizeof(*link->order))};
    if (err || !link->order)
        return err ? err : fail(error, -ENOMEM, "out of memory");
    memcpy(link->root, watch.root, sizeof(link->root));
    link->fd = open(watch_path(&watch, "control").text, O_RDONLY | O_CLOEXEC);
    if (link->fd < 0 && errno == EACCES)
        return fail(error, -EACCES, "the keys of %s are for its owner and root", link->root);
    return link->fd < 0 ? fail_errno(error, -errno, "%s", link->root) : 0;
}

void key_link_close(struct key_link *link)
{
    close_after(link->fd, 0);
    secret_free(link->order);
}

int key_link_ask(struct key_link *link, enum key_action action, struct error *error)
{
    link->order->action = action;
    if (ioctl(link->fd, KEYS_IOCTL, link->order) != 0)
        return errno == ENOTTY ? fail(error, -ENOTTY,
                                      "%s is served by another version of measfs; "
                                      "mount it again",
                                      link->root)
                               : fail_errno(error, -errno, "%s", link->root);
    if (link->order->result)
        *error = link->order->error;
    return link->order->result;
}

int key_link_unlock(struct key_link *link, const struct source *source, struct error *error)
{
    link->order->keystore = source->keystore;
    link->order->master = source->keyring->masters[0];
    link->order->unlocked_by = source->unlocked_by;
    link->order->secret_file = source->secret_file;
    return key_link_ask(link, KEYS_UNLOCK, error);
}

static bool serves(struct key_link *link, const struct stat *source_root)
{
    struct error ignored;

    return key_link_ask(link, KEYS_SHOW, &ignored) == 0 &&
           link->order->source_device == source_root->st_dev &&
           link->order->source_inode == source_root->st_ino;
}

int key_links_of(const struct source *source, key_link_visitor *visit, void *context,
                 struct error *error)
{
    const struct mntent *entry;
    struct stat root;
    int result = 0;
    FILE *table;

    if (fstat(source->root_fd, &root) != 0)
        return fail_errno(error, -errno, "source %s", source->path);
    table = setmntent("/proc/self/mounts", "re");
    while (table && !result && (entry = getmntent(table))) {
        struct error not_ours;
        struct key_link link;

        if (strcmp(entry->mnt_type, "fuse.measfs") != 0)
            continue;
        if (key_link_open(&link, entry->mnt_dir, source->control_name, &not_ours) == 0 &&
            serves(&link, &root))
            result = visit(&link, context, error);
        key_link_close(&link);
    }
    if (table)
        endmntent(table);
    return result;
}
