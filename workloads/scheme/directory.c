/* A bare directory, with nothing of ours in between. */
#include "workloads/scheme/folder.h"
#include "workloads/scheme/scheme.h"

static int make_scratch(struct site *site, struct error *error)
{
    const int err = folder_make(&site->folder, site->place, (const char *[]){"top", NULL},
                                site->is_shared, error);

    site->top = folder_path(site->folder.text, "top");
    return err;
}

static int use_place(struct site *site, struct error *error)
{
    snprintf(site->top.text, sizeof(site->top.text), "%s", site->place);
    return 0;
}

static int flush(const struct site *site)
{
    return folder_flush(site->top.text);
}

static int evict(const struct site *site)
{
    return folder_evict(site->top.text);
}

static int reopen(struct site *site, struct error *error)
{
    const int err = site->scheme->is_scratch ? evict(site) : 0;

    return err ? fail_errno(error, err, "while laying out the files") : 0;
}

static void remove_scratch(struct site *site)
{
    folder_remove(site->folder.text);
}

const struct scheme directory_scheme = {
    .is_scratch = true,
    .make = make_scratch,
    .reopen = reopen,
    .flush = flush,
    .evict = evict,
    .remove = remove_scratch,
};

const struct scheme in_place_scheme = {
    .make = use_place,
    .reopen = reopen,
    .flush = flush,
    .evict = evict,
    .remove = remove_scratch,
};
