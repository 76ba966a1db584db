/* A measfs mount on a scratch source, under a key that is thrown away with it. */
#include "base/text.h"
#include "prof/report/report.h"
#include "prof/report/saved.h"
#include "workloads/scheme/folder.h"
#include "workloads/scheme/scratch.h"
#include "workloads/scheme/stacked.h"

#include <linux/fuse.h>
#include <math.h>
#include <string.h>

#define PAGE_BYTES (4 * KIB)

static int mount_with(struct site *site, const char *options, struct error *error)
{
    char all[256];

    snprintf(all, sizeof(all), "%s,%s%s%s%s", options, site->options,
             site->is_shared && geteuid() == 0 ? ",allow_other" : "",
             *site->cipher ? ",encrypt,cipher=" : "", site->cipher);
    return child_mount_start(&site->mount,
                             &(struct mount_order){site->folder.text, SOURCE_NAME, MOUNT_NAME,
                                                   "keyfile=" KEY_NAME, all, .is_scratch = true},
                             error);
}

/* The files get a mount of their own, so that the one that is measured has nothing cached. */
static int mount_for_layout(struct site *site, struct error *error)
{
    /* Without the TSC, the daemon need not wait to learn its rate. */
    const int err = mount_with(site, "profile=off,clock=monotonic,cache=none", error);

    /* The first encrypted file makes the master key, which no turn should pay for. */
    if (!err && folder_write(site->top.text, "first", O_CREAT, "", 0) == 0)
        unlink(folder_path(site->top.text, "first").text);
    return err;
}

static int make(struct site *site, struct error *error)
{
    const int err = stacked_make(site, error);

    return err ? err : mount_for_layout(site, error);
}

static int make_gcm(struct site *site, struct error *error)
{
    site->cipher = "aes-256-gcm";
    return make(site, error);
}

static int make_xts(struct site *site, struct error *error)
{
    site->cipher = "aes-256-xts";
    return make(site, error);
}

static int make_hidden(struct site *site, struct error *error)
{
    const struct path program = own_program("measfs");
    const char *const init[] = {program.text, "init", "--hide-names", "--keyfile", KEY_NAME,
                                SOURCE_NAME,  NULL};
    int err = stacked_make(site, error);

    site->cipher = "aes-256-gcm";
    if (!err)
        err = scratch_run(site->folder.text, "measfs", init, error);
    return err ? err : mount_for_layout(site, error);
}

static int reopen(struct site *site, struct error *error)
{
    const int err = child_mount_stop(&site->mount, NULL);

    if (err)
        return fail_errno(error, err, "while laying out the files");
    return mount_with(site, site->is_direct ? "cache=none,backing_direct" : "cache=auto", error);
}

/* A sync of a folder in the mount also empties a modelled device. */
static int flush(const struct site *site)
{
    const int err = stacked_flush(site);

    return err || !*site->device ? err : folder_flush(site->top.text);
}

static int control(const struct site *site, const char *verb, const char *argument)
{
    char line[PATH_MAX + 32];

    snprintf(line, sizeof(line), "%s %s\n", verb, argument);
    return folder_write(site->top.text, ".measfs/control", 0, line, strlen(line));
}

/* The statistics run during a turn alone, or they would take other sides' turns for pauses. */
static int notify(const struct site *site, enum site_event event)
{
    if (event == SITE_READY || event == SITE_DONE)
        return *site->device ? control(site, "device", event == SITE_READY ? site->device : "none")
                             : 0;
    if (event == SITE_COUNT_AFRESH) {
        const int err = control(site, "profile", "off");

        return err ? err : control(site, "reset", "");
    }
    return control(site, "profile", event == SITE_TURN_BEGINS ? "on" : "off");
}

static void read_evidence(struct mount_view *view, const struct evidence *evidence,
                          struct pool *pool)
{
    struct verdict verdict;

    for (const struct flow *flow = evidence->flows; flow < evidence->flows + PROF_FLOWS; flow++) {
        view->requests += flow->requests;
        view->backing_bytes = fmax(view->backing_bytes, flow->backing_bytes);
        view->device_busy_s += flow->busy_s;
        view->layer_s[PROF_FUSE] += flow->fuse_s;
        view->layer_s[PROF_CRYPTO] += flow->crypto_s;
        view->layer_s[PROF_BACKING] += flow->backing_s;
        view->layer_s[PROF_DAEMON] += flow->daemon_s;
    }
    view->evidence = *evidence;
    verdict_of_run(evidence, &verdict);
    if (verdict.mount.crypto != CRYPTO_UNUSED && !finding_lacks_data(&verdict.mount))
        view->predicted_cost = verdict.mount.cost;
    for (size_t i = 0; i < COST_PARTS; i++)
        view->shares[i] = verdict.mount.shares[i];
    view->warnings.items = pool_alloc(pool, sizeof(verdict.warnings));
    for (size_t i = 0; view->warnings.items && verdict.warnings[i]; i++)
        view->warnings.items[view->warnings.count++] = verdict.warnings[i];
}

/* How often the other requests come depends on how long the kernel has trusted its caches. */
static double served_bytes(const struct prof_snapshot *snapshot)
{
    static const unsigned uncached[] = {FUSE_WRITE, FUSE_OPEN,    FUSE_CREATE,     FUSE_MKNOD,
                                        FUSE_MKDIR, FUSE_SYMLINK, FUSE_LINK,       FUSE_UNLINK,
                                        FUSE_RMDIR, FUSE_RENAME,  FUSE_RENAME2,    FUSE_SETATTR,
                                        FUSE_FSYNC, FUSE_READDIR, FUSE_READDIRPLUS};
    uint64_t bytes = 0;

    for (unsigned op = 0; op < PROF_OPS; op++)
        bytes += snapshot->ops[op].bytes;
    for (size_t i = 0; i < COUNT_OF(uncached); i++)
        bytes += PAGE_BYTES * snapshot->ops[uncached[i]].layers[PROF_TOTAL].count;
    return (double)bytes;
}

static int observe(const struct site *site, struct mount_view *view, struct pool *pool,
                   struct error *error)
{
    struct saved_snapshot *saved;
    const int err =
        saved_snapshot_load(&saved, folder_path(site->top.text, ".measfs/stats.json").text, error);
    const char *library;

    if (err)
        return err;
    library = saved->snapshot.setup.gcm_library;
    read_evidence(view, &saved->evidence, pool);
    view->served_bytes = served_bytes(&saved->snapshot);
    for (unsigned op = 0; op < PROF_OPS; op++)
        view->device_cpu_s += (double)saved->snapshot.ops[op].tallies[TALLY_MODEL_AWAKE_NS] / 1e9;
    view->transport = transport_name(&saved->snapshot);
    view->gcm_library = pool_text(pool, "%s", library ? library : "");
    saved_snapshot_free(saved);
    return pool_check(pool, error);
}

static void deploy_with(const struct destination *to, const char *init_flags, const char *options,
                        FILE *out)
{
    fprintf(out, "mkdir %s %s &&\nmeasfs init%s %s &&\nmount.measfs %s %s -o allow_other%s\n",
            to->stored, to->folder, init_flags, to->stored, to->stored, to->folder, options);
}

static void deploy_gcm(const struct destination *to, FILE *out)
{
    deploy_with(to, "", "", out);
}

static void deploy_xts(const struct destination *to, FILE *out)
{
    deploy_with(to, "", ",cipher=aes-256-xts", out);
}

static void deploy_hidden(const struct destination *to, FILE *out)
{
    deploy_with(to, " --hide-names", "", out);
}

#define MEASFS_OPERATIONS                                                                          \
    .is_scratch = true, .is_measfs = true, .ignores_o_direct = true, .reopen = reopen,             \
    .flush = flush, .evict = stacked_evict, .remove = stacked_remove, .notify = notify,            \
    .observe = observe

const struct scheme measfs_scheme = {MEASFS_OPERATIONS, .make = make};

const struct scheme gcm_scheme = {
    MEASFS_OPERATIONS,
    .make = make_gcm,
    .deploy = deploy_gcm,
    .name = "gcm",
    .summary = "measfs with AES-256-GCM, through FUSE",
    .protection.detects_changes = true,
    .stores_plainly = stacked_stores_plainly,
};

const struct scheme xts_scheme = {
    MEASFS_OPERATIONS,
    .make = make_xts,
    .deploy = deploy_xts,
    .name = "xts",
    .summary = "measfs with AES-256-XTS, through FUSE",
    .stores_plainly = stacked_stores_plainly,
};

const struct scheme hide_names_scheme = {
    MEASFS_OPERATIONS,
    .make = make_hidden,
    .deploy = deploy_hidden,
    .name = "hide-names",
    .summary = "measfs with AES-256-GCM and encrypted names, through FUSE",
    .protection = {.hides_names = true, .detects_changes = true},
    .stores_plainly = stacked_stores_plainly,
};
