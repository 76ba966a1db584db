#include "workloads/scheme/modelled_disk.h"

#include "workloads/scheme/folder.h"

/* Enough for the queue of an NVMe drive. Sampling in the kernel would only take CPU time. */
#define CARRIER_OPTIONS "threads=64,transport=calibrated"

/* A measfs source cannot be the root of another measfs mount. */
#define STORE_NAME "disk"

static int make_carrier(struct site *carrier, struct error *error)
{
    int err = carrier->scheme->make(carrier, error);

    if (!err)
        err = carrier->scheme->reopen(carrier, error);
    if (err)
        return err;
    err = folder_make(carrier->top.text, STORE_NAME, carrier->is_shared);
    return err ? fail_errno(error, err, "cannot make a folder on the model") : 0;
}

int modelled_disk_make(struct modelled_disk *disk, struct site *site, const char *device,
                       struct error *error)
{
    const bool has_image = *site->filesystem;
    int err;

    disk->carrier = (struct site){.scheme = &measfs_scheme,
                                  .place = site->place,
                                  .cipher = "",
                                  .device = device,
                                  .options = CARRIER_OPTIONS,
                                  .is_direct = has_image || site->is_direct,
                                  .is_shared = site->is_shared};
    err = make_carrier(&disk->carrier, error);
    site->store = folder_path(disk->carrier.top.text, STORE_NAME);
    if (err || !has_image || site->scheme->is_on_image)
        return err;
    disk->volume = *site;
    disk->volume.scheme = &image_scheme;
    err = image_scheme.make(&disk->volume, error);
    site->store = disk->volume.top;
    return err;
}

void modelled_disk_remove(struct modelled_disk *disk, struct site *site)
{
    /* Nobody need wait for the model any more. */
    if (disk->carrier.mount.daemon)
        disk->carrier.scheme->notify(&disk->carrier, SITE_DONE);
    site->scheme->remove(site);
    if (disk->volume.scheme)
        disk->volume.scheme->remove(&disk->volume);
    if (disk->carrier.scheme)
        disk->carrier.scheme->remove(&disk->carrier);
    *disk = (struct modelled_disk){0};
}
