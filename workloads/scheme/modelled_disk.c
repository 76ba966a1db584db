#include "workloads/scheme/modelled_disk.h"

#include "prof/verdict/device.h"
#include "workloads/scheme/folder.h"

/*
 * Several threads would hand a stream's requests to the model out of order, and a hard disk would
 * then seek for half of its time. Flash needs threads enough for its queue. Sampling in the kernel
 * would only take CPU time.
 */
#define OPTIONS_WITH_SEEKS "threads=1,transport=calibrated"
#define OPTIONS_FOR_FLASH  "threads=64,transport=calibrated"

/* A measfs source cannot be the root of another measfs mount. */
#define STORE_NAME "disk"

#define PROFILE_NAME "profile.json"

/*
 * The kernel reads ahead on a loop device, and those requests come out of order. If flash read
 * ahead too, it would fetch a fifth of the data twice.
 */
static int stop_reading_ahead(struct modelled_disk *disk, struct device_profile profile,
                              struct error *error)
{
    profile.read_ahead_bytes = 0;
    disk->profile = folder_path(disk->carrier.folder.text, PROFILE_NAME);
    disk->carrier.device = disk->profile.text;
    return device_profile_save(&profile, disk->profile.text, error);
}

static bool seeks(const struct device_profile *profile)
{
    return profile->rpm > 0 || profile->seek_max_us > 0;
}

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
    struct device_profile profile;
    int err = device_profile_load(&profile, device, error);

    if (err)
        return err;
    disk->carrier =
        (struct site){.scheme = &measfs_scheme,
                      .place = site->place,
                      .cipher = "",
                      .device = device,
                      .options = seeks(&profile) ? OPTIONS_WITH_SEEKS : OPTIONS_FOR_FLASH,
                      .is_direct = has_image || site->is_direct,
                      .is_shared = site->is_shared};
    err = make_carrier(&disk->carrier, error);
    if (!err && has_image && !seeks(&profile))
        err = stop_reading_ahead(disk, profile, error);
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
