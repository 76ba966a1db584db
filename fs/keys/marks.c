#include "fs/keys/marks.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "fs/backing/tree.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define MARK_PREFIX "key-"

/* The prefix, the source's id and a dash. The fingerprint follows. */
#define STEM_LENGTH (sizeof(MARK_PREFIX) - 1 + (size_t)2 * ID_BYTES + 1)

struct mark {
    char name[STEM_LENGTH + HEX_SIZE(KEY_FINGERPRINT_BYTES)];
};

static int name_mark(struct mark *mark, const struct id *source, const struct master_key *master)
{
    uint8_t fingerprint[KEY_FINGERPRINT_BYTES];
    const int err = master_fingerprint(fingerprint, master, source);

    if (err)
        return err;
    hex_encode(stpcpy(mark->name, MARK_PREFIX), source->bytes, ID_BYTES);
    mark->name[STEM_LENGTH - 1] = '-';
    hex_encode(mark->name + STEM_LENGTH, fingerprint, sizeof(fingerprint));
    return 0;
}

int marks_add(struct request *req, const struct source *source)
{
    struct mark mark;
    int err = name_mark(&mark, &source->id, source->keyring->masters);

    if (!err)
        err = backing_mknod(req, source->state_fd, mark.name, S_IFREG | 0444, 0);
    return err ? err : backing_sync(req, source->state_fd, false);
}

struct search {
    struct mark known[1 + MAX_EARLIER_KEYS];
    size_t known_count;
    struct marks *found;
};

static int name_known_marks(struct search *search, const struct source *source)
{
    const struct keystore *keys = &source->keystore;
    struct master_key *earlier = secret_alloc(sizeof(*earlier));
    int err = earlier ? name_mark(search->known, &source->id, source->keyring->masters) : -ENOMEM;

    search->known_count = 1 + keys->old_key_count + keys->retired_key_count;
    for (size_t age = 1; !err && age < search->known_count; age++) {
        err = keystore_unwrap_earlier_key(keys, source->keyring->masters, age - 1, earlier);
        if (!err)
            err = name_mark(&search->known[age], &source->id, earlier);
    }
    secret_free(earlier);
    return err;
}

/* Marks with another id are from before measfs retire, and nothing needs their keys. */
static int check_mark(struct request *req, void *context, int dir_fd, const char *name)
{
    const struct search *search = context;

    if (strlen(name) != strlen(search->known->name) ||
        strncmp(name, search->known->name, STEM_LENGTH) != 0)
        return 0;
    search->found->has_present_key |= strcmp(name, search->known->name) == 0;
    for (size_t age = 0; age < search->known_count; age++)
        if (strcmp(name, search->known[age].name) == 0)
            return 0;
    snprintf(search->found->unknown, sizeof(search->found->unknown), "%s", name);
    return 0;
}

int marks_read(struct request *req, const struct source *source, struct marks *marks)
{
    struct search search = {.found = marks};
    const int err = name_known_marks(&search, source);

    *marks = (struct marks){0};
    return err ? err : tree_each_name(req, source->state_fd, check_mark, &search);
}
