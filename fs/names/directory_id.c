/*
 * A name is sealed with its directory's id as the prefix, so that equal names in two directories
 * look different. Every entry thus carries an id, and the file that holds the directory's only says
 * which one new entries get. That file is never synced, and is made with the first entry: where it
 * is missing or damaged, the entries say what it was.
 */
#include "fs/names/directory_id.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "crypto/siv.h"
#include "fs/backing/tree.h"
#include "fs/names/stored_name.h"

#include <errno.h>
#include <string.h>

/* The times that a file with an id can get: from the year 2001 to 2018. */
#define FIRST_ID_TIME 1000000000
#define ID_TIMES      (UINT64_C(1) << 29)

uint64_t name_directory_id(const struct name *name)
{
    return get_le(name->sealed, SEAL_PREFIX_BYTES);
}

/* Whoever comes first decides. */
static void settle_id(const struct directory *directory, uint64_t id)
{
    uint64_t unknown = 0;

    atomic_compare_exchange_strong(&directory->state->id, &unknown, id);
}

static int take_id_from_entry(struct request *req, void *context, int dir_fd, const char *stored)
{
    struct spelling spelling;
    struct name name;
    const int kind = stored_name_open(req, context, stored, &name, &spelling);

    if (kind == ENTRY_USERS)
        settle_id(context, spelling.id);
    return kind < 0 ? kind : kind == ENTRY_USERS;
}

int directory_learn_id(struct request *req, const struct directory *directory)
{
    uint8_t copies[2][SEAL_PREFIX_BYTES];
    ssize_t size;
    int found;

    if (!directory->source->keyring)
        return -ENOKEY;
    if (directory->state->id)
        return 0;
    size = own_file_read(req, directory->fd, DIRECTORY_ID_NAME, copies, sizeof(copies));
    if (size < 0 && size != -EACCES)
        return (int)size;
    if (size == sizeof(copies) && memcmp(copies[0], copies[1], SEAL_PREFIX_BYTES) == 0 &&
        !is_all_zero(copies[0], SEAL_PREFIX_BYTES)) {
        settle_id(directory, get_le(copies[0], SEAL_PREFIX_BYTES));
        directory->state->is_id_stored = true;
        return 0;
    }
    found = tree_each_name(req, directory->fd, take_id_from_entry, (void *)directory);
    return found < 0 ? found : 0;
}

/*
 * All these files have one name and size, and many are made in one second. So the time follows from
 * the id, or rsync would not notice that one directory has taken another's place.
 */
static bool write_id(struct request *req, int dir_fd, uint64_t id)
{
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT},
                                      {.tv_sec = FIRST_ID_TIME + (time_t)(id % ID_TIMES)}};
    uint8_t copies[2][SEAL_PREFIX_BYTES];
    struct account_scope scope;
    int fd;

    put_le(copies[0], id, SEAL_PREFIX_BYTES);
    put_le(copies[1], id, SEAL_PREFIX_BYTES);
    fd = own_file_write(req, dir_fd, DIRECTORY_ID_NAME,
                        (struct byte_span){(const uint8_t *)copies, sizeof(copies)});
    if (fd < 0)
        return false;
    scope = account_enter(&req->span, FOR_HEADER);
    backing_utimens(req, fd, times);
    backing_close(req, fd);
    account_leave(&req->span, scope);
    return true;
}

int directory_store_id(struct request *req, const struct directory *directory)
{
    int err = directory_learn_id(req, directory);

    while (!err && !directory->state->id) {
        uint64_t drawn;

        err = random_bytes(&drawn, sizeof(drawn));
        settle_id(directory, err ? 0 : drawn);
    }
    /* The entry that follows will meet any failure too, or else stand in for the file. */
    if (!err && !directory->state->is_id_stored)
        directory->state->is_id_stored = write_id(req, directory->fd, directory->state->id);
    return err;
}
