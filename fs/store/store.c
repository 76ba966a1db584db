#include "fs/store/store.h"

#include "fs/keys/unlock.h"
#include "fs/store/recovery.h"

#include <string.h>

int store_open(struct request *req, struct store *store, const struct store_config *config,
               struct error *error)
{
    struct source *source = &store->source;
    struct statvfs filesystem;
    int err = source_open(req, source, config->path, config->control_name, error);

    redo_init(&store->redo, source);
    store->formats = (struct format_cache){0};
    if (err)
        return err;
    store->direct = config->direct;
    store->read_only =
        config->read_only || (backing_statvfs(req, source->root_fd, &filesystem) == 0 &&
                              (filesystem.f_flag & ST_RDONLY));
    store->noatime = config->noatime || store->read_only;
    req->backing->is_read_only = store->read_only;
    store->may_hold_plain_image = false;
    store->authentication_failures = 0;
    if (!store->read_only)
        err = source_claim(req, source, false, error);
    return err ? err : source_unlock(source, &config->credential, error);
}

void store_recover(struct request *req, struct store *store)
{
    int err;

    if (store->read_only || !store->source.keyed)
        return;
    err = redo_load(req, &store->redo);
    if (err)
        log_line(LOG_WARNING, "cannot read the records of interrupted writes: %s", strerror(-err));
    err = recovery_run(req, store);
    if (err)
        log_line(LOG_WARNING, "cannot list interrupted conversions: %s", strerror(-err));
}

void store_close(struct request *req, struct store *store)
{
    format_cache_close(&store->formats);
    redo_destroy(req, &store->redo);
    source_close(req, &store->source);
}
