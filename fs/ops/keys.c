#include "fs/ops/keys.h"

#include "crypto/secret.h"
#include "fs/keys_interface.h"
#include "fs/mount/submounts.h"
#include "fs/names/key_fit.h"
#include "fs/ops/caller.h"
#include "fs/ops/control.h"
#include "fs/ops/ops.h"
#include "fs/ops/page_cache.h"
#include "fs/ops/rotation.h"
#include "fs/store/recovery.h"
#include "prof/report/trace_events.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/file.h>

/* The news that a program has closed a file can be overtaken by its next request. */
#define MAX_RELEASE_WAIT_MS 100

#define LACKS_KEY "the mount lacks the newest key; run measfs unlock, and then this again"

struct key_change {
    struct mount *mount;
    struct keyring *keyring;       /* to put in, and afterwards the one that was taken out */
    const struct key_order *order; /* what it came from */
    FILE *root_names;              /* for locking: takes the hidden ones that the kernel knows */
    char writer[PATH_MAX];         /* a file that is in the way of locking; else empty */
};

/* Its writer may have data in the kernel's cache that we have not seen, or be about to. */
static void look_for_writer(struct request *req, void *context, struct node *node)
{
    struct key_change *change = context;

    pthread_mutex_lock(&node->lock);
    if (node->writers && node->file &&
        (!file_format(node->file)->is_plaintext ||
         source_requires_encryption(&change->mount->store.source)))
        node_path(req->nodes, node, false, change->writer, sizeof(change->writer));
    pthread_mutex_unlock(&node->lock);
}

static int refuse_writers(struct request *req, struct key_change *change)
{
    int err;

    change->writer[0] = '\0';
    err = node_each_open(req, look_for_writer, change);
    return err ? err : change->writer[0] ? -ETXTBSY : 0;
}

static void lock_file(struct request *req, void *context, struct node *node)
{
    file_lock(node->file);
}

static void unlock_file(struct request *req, void *context, struct node *node)
{
    file_unlock(req, node->file);
}

/* While no request is being served. */
static int swap_keys(struct request *req, void *context)
{
    struct key_change *change = context;
    struct source *source = &change->mount->store.source;
    struct keyring *before = source->keyring;
    int err = change->keyring ? 0 : refuse_writers(req, change);

    if (!err && !change->keyring)
        err = node_each_open(req, lock_file, NULL);
    if (err)
        return err;
    source->keyring = change->keyring;
    change->keyring = before;
    change->mount->is_locked = !source->keyring;
    if (!source->keyring && source_hides_names(source)) {
        node_table_wipe_names(req->nodes, change->root_names);
        profiler_wipe_paths(&change->mount->observers.profiler);
        control_wipe_names(change->mount);
        spool_drop_lines(&change->mount->observers.trace);
        spool_blank_field(&change->mount->observers.times, sizeof(struct timed_request),
                          offsetof(struct timed_request, path), RANKED_NAME_BYTES);
    }
    if (!source->keyring)
        return 0;
    /* Of the key store, a mount needs only the rules, which stay, and the kinds of its slots. */
    memcpy(source->keystore.slots, change->order->keystore.slots, sizeof(source->keystore.slots));
    source->keystore.slot_count = change->order->keystore.slot_count;
    source->unlocked_by = change->order->unlocked_by;
    source->secret_file = change->order->secret_file;
    recovery_catch_up(req, &change->mount->store);
    return node_each_open(req, unlock_file, NULL);
}

static int fail_for_writer(const struct key_change *change, struct error *error)
{
    return fail(error, -EBUSY, "%s%s is open for writing; close it first",
                change->mount->mountpoint, change->writer);
}

/* Consumes change->keyring. */
static int change_keys(struct request *req, struct key_change *change, struct error *error)
{
    int err = 0;

    for (unsigned waited_ms = 0;
         !change->keyring && (err = refuse_writers(req, change)) && waited_ms < MAX_RELEASE_WAIT_MS;
         waited_ms++) {
        request_stall(req, true);
        sleep_for(NS_PER_MS);
        request_stall(req, false);
    }
    if (!err)
        err = change->mount->run_alone(change->mount->loop, req, swap_keys, change);
    keyring_free(change->keyring);
    if (err == -ETXTBSY)
        return fail_for_writer(change, error);
    if (err == -EBUSY)
        return fail(error, err,
                    "a request is taking long, as a conversion does; try again when it has ended");
    return err ? fail_errno(error, err, "cannot change the keys") : 0;
}

/*
 * Once a hidden name cannot be looked up, the kernel detaches whatever is mounted on or
 * below it.
 */
static int refuse_submounts(const struct mount *mount, struct error *error)
{
    char path[PATH_MAX];

    if (!source_hides_names(&mount->store.source) ||
        !submount_find(mount->backing.own_device, path))
        return 0;
    return fail(error, -EBUSY,
                "a filesystem is mounted on %s, and locking would detach it; unmount it first",
                path);
}

int keys_check_lockable(struct request *req, struct mount *mount, struct error *error)
{
    struct key_change change = {.mount = mount};

    if (refuse_writers(req, &change) == -ETXTBSY)
        return fail_for_writer(&change, error);
    return refuse_submounts(mount, error);
}

int keys_lock(struct request *req, struct mount *mount, struct error *error)
{
    struct key_change change = {.mount = mount};
    char *names = NULL;
    size_t size = 0;
    int err, drop_err;

    if (!mount->store.source.keyed)
        return fail(error, -ENOKEY, "%s has no keys, so there is nothing to lock",
                    mount->store.source.path);
    err = refuse_submounts(mount, error);
    if (err)
        return err;
    change.root_names = open_memstream(&names, &size);
    if (!change.root_names)
        return fail(error, -ENOMEM, "out of memory");
    err = change_keys(req, &change, error);
    drop_err = fclose(change.root_names) == 0 ? 0 : -ENOMEM;
    if (!err && page_cache_drop_all(req, mount, (struct text){names, drop_err ? 0 : size}) != 0)
        drop_err = -ENOMEM;
    free(names);
    request_wipe(req);
    if (err)
        return err;
    log_line(LOG_NOTICE, "locked %s", mount->mountpoint);
    return drop_err
               ? fail_errno(error, drop_err, "the keys are gone, but the kernel may have plaintext")
               : 0;
}

/* Any other key store could be a forgery, or belong to a source that has replaced ours. */
static int read_own_keystore(struct request *req, const struct source *source,
                             struct keystore *keys, struct error *error)
{
    int err;

    if (!source->keyed)
        return fail(error, -ENOKEY, "%s has no keys", source->path);
    err = source_read_keystore(req, source, keys, error);
    if (!err && (memcmp(&keys->source, &source->id, ID_BYTES) != 0 ||
                 keys->rules.hides_names != source_hides_names(source)))
        return fail(error, -ESTALE, "%s has got another key store: mount it again", source->path);
    return err;
}

/* Looks at the source as it would be with these keys. */
static int refuse_wrong_store(struct request *req, const struct source *source,
                              const struct keystore *keys, struct keyring *keyring,
                              struct error *error)
{
    struct source unlocked = {.control_name = source->control_name,
                              .root_fd = source->root_fd,
                              .keyed = true,
                              .state_fd = source->state_fd,
                              .id = source->id,
                              .keyring = keyring,
                              .keystore = *keys};

    memcpy(unlocked.path, source->path, sizeof(unlocked.path));
    return key_fit_refuse_wrong_store(req, &unlocked, error);
}

static int unlock(struct request *req, struct mount *mount, struct key_order *order)
{
    struct key_change change = {.mount = mount, .order = order};
    struct keystore stored = {0};
    int err = read_own_keystore(req, &mount->store.source, &stored, &order->error);

    if (err)
        return err;
    /* A slot is made anew in each rotation, so this one shows that the master key still holds. */
    if (memcmp(stored.slots->wrapped, order->keystore.slots->wrapped, SLOT_WRAPPED_BYTES) != 0)
        return fail(&order->error, -ESTALE, "the keys have changed meanwhile; try again");
    order->keystore = stored;
    /* A key file may be a plain file in this very mount. */
    if (order->secret_file.st_dev == mount->backing.own_device)
        order->secret_file.st_dev = mount->nodes.root->dev;
    err = keyring_open(&stored, &order->master, &change.keyring);
    if (err)
        return fail_errno(&order->error, err, "cannot unlock %s", mount->mountpoint);
    err = refuse_wrong_store(req, &mount->store.source, &stored, change.keyring, &order->error);
    if (err) {
        keyring_free(change.keyring);
        return err;
    }
    mount->idle.last_use_ns = boot_ns();
    return change_keys(req, &change, &order->error);
}

/* Needs the key store's lock. Others may have changed its slots, or rotated it once more. */
static int store_without_old_keys(struct request *req, struct source *source,
                                  struct key_order *order, struct keyring **keyring)
{
    struct keystore *keys = &order->keystore;
    int err = read_own_keystore(req, source, keys, &order->error);

    if (err)
        return err;
    if (keyring_open(keys, source->keyring->masters, keyring) != 0)
        return fail(&order->error, -ESTALE, LACKS_KEY);
    keyring_free(*keyring);
    *keyring = NULL;
    err = keystore_retire_old_keys(keys, source->keyring->masters);
    if (!err)
        err = keyring_open(keys, source->keyring->masters, keyring);
    /* What has moved to the new key must not come back under the old one after a power cut. */
    if (!err)
        err = backing_syncfs(req, source->root_fd);
    if (!err && source_hides_names(source))
        err = targets_drop_old(req, source);
    return err ? fail_errno(&order->error, err, "cannot retire the old key of %s", source->path)
               : source_save_keystore(req, source, keys, &order->error);
}

static int retire_old_keys(struct request *req, struct mount *mount, struct key_order *order)
{
    struct source *source = &mount->store.source;
    struct key_change change = {.mount = mount, .order = order};
    int err;

    if (mount->store.read_only)
        return fail(&order->error, -EROFS, "the mount is read-only");
    if (!source_has_old_keys(source))
        return fail(&order->error, -ENOKEY, LACKS_KEY);
    request_stall(req, true);
    idleness_begin_use(&mount->idle);
    err = rotation_check_done(req, mount, &order->error);
    if (!err && (err = backing_flock(req, source->state_fd, LOCK_EX | LOCK_NB)))
        fail(&order->error, err, "another command is changing the key store");
    if (!err) {
        err = store_without_old_keys(req, source, order, &change.keyring);
        backing_flock(req, source->state_fd, LOCK_UN);
    }
    idleness_end_use(&mount->idle);
    request_stall(req, false);
    order->unlocked_by = source->unlocked_by;
    order->secret_file = source->secret_file;
    if (err)
        keyring_free(change.keyring);
    return err ? err : change_keys(req, &change, &order->error);
}

static int carry_out(struct request *req, struct mount *mount, struct key_order *order)
{
    order->is_locked = !mount->store.source.keyring;
    order->is_read_only = mount->store.read_only;
    order->source_device = mount->nodes.root->dev;
    order->source_inode = mount->nodes.root->ino;
    switch (order->action) {
    case KEYS_LOCK:
        return keys_lock(req, mount, &order->error);
    case KEYS_UNLOCK:
        return unlock(req, mount, order);
    case KEYS_RETIRE_OLD:
        return retire_old_keys(req, mount, order);
    default:
        return read_own_keystore(req, &mount->store.source, &order->keystore, &order->error);
    }
}

int op_ioctl(struct operation *op)
{
    const struct fuse_ioctl_out done = {0};
    struct key_order *order;

    if (!is_control(op->in.node) || (unsigned)op->in.flags != KEYS_IOCTL ||
        op->in.size != sizeof(*order))
        return -ENOTTY;
    order = secret_alloc(sizeof(*order));
    if (order)
        memcpy(order, op->in.data, sizeof(*order));
    /* Nobody else wipes this thread's buffer. */
    explicit_bzero(op->buffer, SCRATCH_BYTES);
    explicit_bzero((void *)op->in.data, sizeof(*order));
    if (!order || !caller_is(op, op->mount->uid)) {
        secret_free(order);
        return order ? -EPERM : -ENOMEM;
    }
    order->result = carry_out(op->req, op->mount, order);
    explicit_bzero(&order->master, sizeof(order->master));
    memcpy(mempcpy(op->buffer, &done, sizeof(done)), order, sizeof(*order));
    secret_free(order);
    return reply_data(&op->out, op->buffer, sizeof(done) + sizeof(*order));
}
