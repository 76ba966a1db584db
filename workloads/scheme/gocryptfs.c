/* gocryptfs with its default settings, run by its own program. */
#include "workloads/scheme/scratch.h"
#include "workloads/scheme/stacked.h"

#define PROGRAM "gocryptfs"

static int make(struct site *site, struct error *error)
{
    /* The passphrase is random, so it needs only the least of scrypt's stretching. */
    const char *const init[] = {PROGRAM,     "-init",  "-q",        "-scryptn=10",
                                "-passfile", KEY_NAME, SOURCE_NAME, NULL};
    const char *const serve[] = {PROGRAM,
                                 "-fg",
                                 site->is_shared && geteuid() == 0 ? "-allow_other=true"
                                                                   : "-allow_other=false",
                                 "-passfile",
                                 KEY_NAME,
                                 SOURCE_NAME,
                                 MOUNT_NAME,
                                 NULL};
    const bool is_scratch = true;
    int err;

    if (site->is_direct)
        return fail(error, -EINVAL,
                    "it always uses the page cache below it; give --cache cold or warm");
    err = stacked_make(site, error);
    if (!err)
        err = scratch_run(site->folder.text, PROGRAM, init, error);
    if (err)
        return err;
    return child_mount_launch(&site->mount,
                              (struct process_setup){.argv = serve, .directory = site->folder.text},
                              MOUNT_NAME, "Filesystem mounted and ready", is_scratch, error);
}

static void deploy(const struct destination *to, FILE *out)
{
    fprintf(out, "mkdir %s %s &&\n" PROGRAM " -init %s &&\n" PROGRAM " -allow_other %s %s\n",
            to->stored, to->folder, to->stored, to->stored, to->folder);
}

const struct scheme gocryptfs_scheme = {
    .is_scratch = true,
    .ignores_o_direct = true,
    .make = make,
    .deploy = deploy,
    .flush = stacked_flush,
    .evict = stacked_evict,
    .remove = stacked_remove,
    .name = "gocryptfs",
    .summary = "a FUSE filesystem, here with its default settings",
    .protection = {.hides_names = true, .detects_changes = true},
    .stores_plainly = stacked_stores_plainly,
};
