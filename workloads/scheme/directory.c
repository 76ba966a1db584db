/* A bare directory, with nothing of ours in between. */
#include "workloads/scheme/directory.h"

#include "workloads/scheme/folder.h"
#include "workloads/scheme/scratch.h"

int directory_make(struct site *site, struct error *error)
{
    const int err = scratch_make(site, (const char *[]){"top", NULL}, error);

    site->top = *site->store.text ? site->store : folder_path(site->folder.text, "top");
    return err;
}

static int use_place(struct site *site, struct error *error)
{
    snprintf(site->top.text, sizeof(site->top.text), "%s", site->place);
    return 0;
}

int directory_flush(const struct site *site)
{
    return folder_flush(site->top.text);
}

int directory_evict(const struct site *site)
{
    return folder_evict(site->top.text);
}

const struct scheme directory_scheme = {
    .is_scratch = true,
    .make = directory_make,
    .flush = directory_flush,
    .evict = directory_evict,
    .remove = scratch_remove,
};

const struct scheme in_place_scheme = {
    .make = use_place,
    .flush = directory_flush,
    .evict = directory_evict,
    .remove = scratch_remove,
};
