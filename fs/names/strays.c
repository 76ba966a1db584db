/* What other programs leave among hidden names. It may be someone's data, so it is never deleted.
 */
#include "fs/names/seal.h"

#include "crypto/secret.h"
#include "fs/backing/identity.h"
#include "fs/backing/tree.h"

#include <errno.h>
#include <sys/param.h>

struct clearing {
    const struct directory *directory;
    bool has_strays;
    int refuge_fd; /* where they go, together with the files that their names may need */
};

bool is_usual_stray(const char *stored)
{
    static const char *const names[] = {"lost+found",  "Thumbs.db", "desktop.ini",
                                        "Desktop.ini", "Icon\r",    "@eaDir"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(stored, names[i]) == 0)
            return true;
    /* A sync tool's copy of one of our own small files, as in "measfs (conflicted copy).id". */
    if (strncmp(stored, "measfs", strlen("measfs")) == 0 && strstr(stored, ".id"))
        return true;
    if (strlen(stored) > REFERENCE_LENGTH && strstr(stored + REFERENCE_LENGTH, ".name"))
        return true;
    return stored[0] == '.';
}

static int survey_entry(struct request *req, void *context, int dir_fd, const char *stored)
{
    struct clearing *clearing = context;
    struct name name;
    const int kind = name_reveal(req, clearing->directory, stored, &name);

    clearing->has_strays |= kind != ENTRY_OWN;
    return kind < 0 ? kind : kind == ENTRY_USERS ? -ENOTEMPTY : 0;
}

static int clear_entry(struct request *req, void *context, int dir_fd, const char *stored)
{
    const struct clearing *clearing = context;

    return clearing->has_strays
               ? backing_rename(req, dir_fd, stored, clearing->refuge_fd, stored, 0)
               : backing_unlink(req, dir_fd, stored, 0);
}

static int make_refuge(struct request *req, const struct source *source)
{
    const struct identity callers = identity_assume(req, OWN_IDENTITY);
    const int all_fd = tree_open_private_dir(req, source->state_fd, STRAYS_DIR, true);
    char name[HEX_SIZE(sizeof(uint64_t))];
    uint8_t number[sizeof(uint64_t)];
    int fd = all_fd < 0 ? all_fd : random_bytes(number, sizeof(number));

    if (fd == 0) {
        hex_encode(name, number, sizeof(number));
        fd = tree_open_private_dir(req, all_fd, name, true);
    }
    backing_close(req, all_fd);
    identity_assume(req, callers);
    return fd;
}

int directory_clear(struct request *req, const struct directory *directory)
{
    struct clearing clearing = {.directory = directory, .refuge_fd = -1};
    const mode_t mode = tree_open_up(req, directory->fd);
    int err = tree_each_name(req, directory->fd, survey_entry, &clearing);

    if (!err && clearing.has_strays) {
        clearing.refuge_fd = make_refuge(req, directory->source);
        err = MIN(clearing.refuge_fd, 0);
    }
    if (!err) {
        directory->state->is_id_stored = false;
        err = tree_each_name(req, directory->fd, clear_entry, &clearing);
    }
    if (clearing.has_strays && err != -ENOTEMPTY)
        backing_log(req, LOG_NOTICE, directory->fd,
                    "moving its stray files to %s/" STRAYS_DIR ": %s",
                    directory->source->control_name, strerror(-err));
    tree_close_up(req, directory->fd, mode);
    backing_close(req, clearing.refuge_fd);
    return err;
}
