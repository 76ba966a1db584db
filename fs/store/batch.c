/*
 * Converts many small files at once. Each goes through the same states on the disk as it would
 * alone, so recovery knows nothing of batches. They only take each step together.
 */
#include "fs/backing/identity.h"
#include "fs/backing/tree.h"
#include "fs/keys/unlock.h"
#include "fs/store/convert.h"

#include <stdlib.h>

struct member {
    struct file *file;
    struct range gate;
    struct image image; /* until its file has taken it over */
    bool is_installing;
};

struct batch {
    struct member *members;
    size_t count;
    int dir_fd; /* opened for this batch, so that nobody else's sync can take its errors */
};

/* If its log has nothing new, syncfs() on XFS leaves data in the device's cache. */
static int sync_all(struct request *req, const struct batch *batch)
{
    const int err = backing_syncfs(req, batch->dir_fd);

    return err ? err : backing_sync(req, batch->members->file->target.fd, true);
}

static int by_address(const void *left, const void *right)
{
    const uintptr_t a = (uintptr_t) * (struct file *const *)left,
                    b = (uintptr_t) * (struct file *const *)right;

    return (a > b) - (a < b);
}

/* Gates are taken in order of address. Two names may lead to one file. */
static void enrol(struct request *req, struct batch *batch, struct file **files, size_t count)
{
    qsort(files, count, sizeof(struct file *), by_address);
    for (size_t i = 0; i < count; i++) {
        struct member *member = &batch->members[batch->count];

        if ((i && files[i] == files[i - 1]) || !conversion_may_begin(req, files[i]))
            continue;
        member->file = files[i];
        file_lock_gate(req, member->file, &member->gate, true);
        batch->count++;
    }
}

/* Returns whether any image was made, and all are committed. No file has been touched yet. */
static bool stage(struct request *req, const struct batch *batch, struct order order)
{
    struct member *const end = batch->members + batch->count;
    uint64_t growth = 0;
    int err;

    for (struct member *member = batch->members; member < end; member++)
        if (!member->file->staged)
            file_make_image(req, member->file, order, &member->image, &growth);
    if (!growth)
        return false;
    err = sync_all(req, batch);
    if (!err)
        err = staging_check_room(req, batch->dir_fd, growth);
    for (struct member *member = batch->members; !err && member < end; member++)
        err = member->image.staged ? staging_commit(req, member->image.staged) : 0;
    return !err && sync_all(req, batch) == 0;
}

/* A file that fails here is served from its image, and its next change completes it alone. */
static void install(struct request *req, const struct batch *batch)
{
    struct member *const end = batch->members + batch->count;
    int err = 0;

    for (struct member *member = batch->members; member < end; member++) {
        member->is_installing = member->image.staged;
        if (member->is_installing)
            file_enter_image(req, member->file, &member->image);
        member->image = (struct image){0};
    }
    for (unsigned step = 0; !err && step < INSTALL_STEPS; step++) {
        for (struct member *member = batch->members; member < end; member++)
            member->is_installing =
                member->is_installing &&
                staging_install_step(req, member->file->staged, &member->file->target, step) == 0;
        err = sync_all(req, batch);
    }
    for (struct member *member = batch->members; member < end; member++) {
        if (!err && member->is_installing) {
            file_leave_image(req, member->file);
        } else if (member->file->staged) {
            member->file->staged->is_in_batch = false;
            member->file->staged->was_interrupted = true;
        }
    }
}

/* The gates stay shut until the images are gone for good. */
static void dismiss(struct request *req, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        discard_unused_image(req, &batch->members[i].image);
    if (batch->count)
        sync_all(req, batch);
    for (size_t i = 0; i < batch->count; i++) {
        range_unlock(&batch->members[i].file->gate, &batch->members[i].gate);
        batch->members[i].file->conversions--;
    }
}

void files_convert_together(struct request *req, struct file **files, size_t count,
                            const struct format *format)
{
    const struct account_scope scope = account_enter(&req->span, FOR_CONVERSION);
    const struct order order = {.format = format,
                                .upgrades = !format,
                                .is_in_batch = true,
                                .max_size = UINT64_MAX,
                                .payer = identity_assume(req, OWN_IDENTITY)};
    struct source *source = &files[0]->store->source;
    struct batch batch = {.members = calloc(count, sizeof(*batch.members)), .dir_fd = -1};

    if (format && format_is_encrypted(format))
        source_require_key(req, source);
    if (batch.members && source->keyed)
        batch.dir_fd = tree_open_private_dir(req, source->state_fd, STAGING_DIR, true);
    if (batch.dir_fd >= 0) {
        enrol(req, &batch, files, count);
        request_stall(req, true);
        if (stage(req, &batch, order))
            install(req, &batch);
        dismiss(req, &batch);
        request_stall(req, false);
    }
    backing_close(req, batch.dir_fd);
    free(batch.members);
    identity_assume(req, order.payer);
    account_leave(&req->span, scope);
}
