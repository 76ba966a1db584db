/* A measfs mount on a scratch source, under a key that is thrown away with it. */
#include "base/text.h"
#include "prof/report/report.h"
#include "prof/report/saved.h"
#include "workloads/scheme/folder.h"
#include "workloads/scheme/scheme.h"

#include <linux/fuse.h>
#include <math.h>
#include <string.h>
#include <sys/random.h>

#define PAGE_BYTES (4 * KIB)

static struct path source_of(const struct site *site)
{
    return folder_path(site->folder.text, "source");
}

static int mount_with(struct site *site, const char *options, struct error *error)
{
    char all[256];

    snprintf(all, sizeof(all), "%s,%s%s%s%s", options, site->options,
             site->is_shared && geteuid() == 0 ? ",allow_other" : "",
             *site->cipher ? ",encrypt,cipher=" : "", site->cipher);
    return child_mount_start(
        &site->mount, &(struct mount_order){site->folder.text, "source", "mnt", "keyfile=key", all},
        error);
}

/* The files get a mount of their own, so that the one that is measured has nothing cached. */
static int make(struct site *site, struct error *error)
{
    const char *folder = site->folder.text;
    int err = folder_make(&site->folder, site->place, (const char *[]){"source", "mnt", NULL},
                          site->is_shared, error);
    char key[32];

    if (err)
        return err;
    site->top = folder_path(folder, "mnt");
    err = errno_unless(getrandom(key, sizeof(key), 0) == sizeof(key));
    if (!err)
        err = folder_write(folder, "key", O_CREAT, key, sizeof(key));
    if (err)
        return fail_errno(error, err, "cannot make a key in %s", folder);
    /* Without the TSC, the daemon need not wait to learn its rate. */
    err = mount_with(site, "profile=off,clock=monotonic,cache=none", error);
    /* The first encrypted file makes the master key, which no turn should pay for. */
    if (!err && folder_write(folder, "mnt/first", O_CREAT, "", 0) == 0)
        unlink(folder_path(folder, "mnt/first").text);
    return err;
}

static int reopen(struct site *site, struct error *error)
{
    int err = child_mount_stop(&site->mount, NULL);

    if (!err &&
        mount_with(site, site->is_direct ? "cache=none,backing_direct" : "cache=auto", error))
        return -EIO;
    /* Only now, because mounting a source without keys reads the head of each file. */
    if (!err)
        err = folder_evict(source_of(site).text);
    return err ? fail_errno(error, err, "while laying out the files") : 0;
}

/* The last step, a sync through the mount, also empties a modelled device. */
static int flush(const struct site *site)
{
    const int fd = open(site->folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int err = close_after(fd, errno_unless(fd >= 0 && syncfs(fd) == 0));

    return err ? err : folder_flush(site->top.text);
}

static int evict(const struct site *site)
{
    const int err = folder_evict(site->top.text);

    return err ? err : folder_evict(source_of(site).text);
}

static void remove_mount(struct site *site)
{
    child_mount_stop(&site->mount, NULL);
    folder_remove(site->folder.text);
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
    if (event == SITE_READY)
        return *site->device ? control(site, "device", site->device) : 0;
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
    view->transport = transport_name(&saved->snapshot);
    view->gcm_library = pool_text(pool, "%s", library ? library : "");
    saved_snapshot_free(saved);
    return pool_check(pool, error);
}

const struct scheme measfs_scheme = {
    .is_scratch = true,
    .make = make,
    .reopen = reopen,
    .flush = flush,
    .evict = evict,
    .remove = remove_mount,
    .notify = notify,
    .observe = observe,
};
