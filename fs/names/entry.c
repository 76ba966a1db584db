/*
 * Which entry of a directory a shown name stands for.
 *
 * Usually one stored name can be it. But a name can also be stored under an old key, or in one of
 * the directory's variants, and merged copies of a source can bring several such entries together.
 * They are the name's *holders*. The first has the name. Each of the others is shown with a tag, as
 * in "notes.txt (conflict 3f09a2c4)", so that nothing is hidden and nothing has to be written.
 */
#include "base/hash.h"
#include "crypto/bytes.h"
#include "fs/backing/tree.h"
#include "fs/names/directory_id.h"
#include "fs/names/seal.h"
#include "fs/names/variants.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define TAG_START  " (conflict "
#define TAG_LENGTH (sizeof(TAG_START "12345678)") - 1)

static_assert(NAME_MAX + (NAME_MAX - REFERENCE_LENGTH) + TAG_LENGTH < (size_t)SHOWN_NAME_BYTES,
              "a name fits with any suffix and a tag");

struct tag {
    char text[TAG_LENGTH + 1];
};

/* The inode counts too: a sync tool may bring an entry again that has got a name with its tag. */
static struct tag tag_of(const char *stored, const struct stat *attr)
{
    const uint64_t hash = hash_bytes(hash_bytes(EMPTY_HASH, stored, strlen(stored)),
                                     (const char *)&attr->st_ino, sizeof(attr->st_ino));
    struct tag tag;

    snprintf(tag.text, sizeof(tag.text), TAG_START "%08x)", (uint32_t)(hash ^ hash >> 32));
    return tag;
}

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

/* A source that ignores letter case can also show one entry under two stored names. */
static bool has_several_names(const struct stat *attr)
{
    return !S_ISDIR(attr->st_mode) && attr->st_nlink > 1;
}

static void pass_through(struct name *name, const char *text)
{
    name->shown = name->stored = text;
    name->key_age = name->long_size = 0;
}

/* As a new entry would get it. */
static int seal_anew(struct request *req, const struct directory *directory, struct name *name)
{
    const struct spelling own = own_spelling(directory);

    return stored_name_make(req, directory, &own, 0, name);
}

/* The mount itself is there as any other directory is, where it lies in its own source. */
static int stat_entry(struct request *req, const struct directory *directory, const char *stored,
                      struct stat *attr)
{
    struct backing_stat found = {0};
    const int err = backing_stat_reached(req, directory->fd, stored, &found);

    *attr = found.st;
    return err == -ELOOP ? 0 : err == -ENAMETOOLONG ? -ENOENT : err;
}

/*
 * Goes through the holders of one name in order. Begin with holders_of(). Retired keys have a round
 * of their own at the end, so that measfs cat and fsck give each name to the entry that a mount
 * does.
 */
struct holders {
    const struct directory *directory;
    size_t first_age, end_age; /* of this round */
    struct spelling spelling;
    const struct variant *next_variant;
    size_t next_age;
    struct stat attr; /* of the one that was found last */
};

static struct holders round_of(const struct directory *directory, size_t first_age, size_t end_age)
{
    return (struct holders){.directory = directory,
                            .first_age = first_age,
                            .end_age = end_age,
                            .spelling = own_spelling(directory),
                            .next_variant = directory->state->variants,
                            .next_age = first_age};
}

static struct holders holders_of(const struct directory *directory)
{
    return round_of(directory, 0, directory->source->keyring->trusted_count);
}

/* False after the last one. */
static bool next_spelling(struct holders *holders)
{
    const size_t key_count = holders->directory->source->keyring->count;

    if (holders->next_variant) {
        holders->spelling = holders->next_variant->spelling;
        holders->next_variant = holders->next_variant->next;
        holders->next_age = holders->first_age;
        return true;
    }
    if (holders->end_age == key_count)
        return false;
    *holders = round_of(holders->directory, holders->end_age, key_count);
    return true;
}

static bool ends_in(const char *text, const char *suffix)
{
    const size_t length = strlen(text), suffix_length = strlen(suffix);

    return length > suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

/* Fills `name`, which comes with its shown name. -ENOENT after the last one. */
static int next_holder(struct request *req, struct holders *holders, struct name *name)
{
    const struct directory *directory = holders->directory;

    for (;;) {
        int err;

        if (holders->next_age == holders->end_age ||
            !ends_in(name->shown, holders->spelling.suffix)) {
            if (!next_spelling(holders))
                return -ENOENT;
            continue;
        }
        err = stored_name_make(req, directory, &holders->spelling, holders->next_age++, name);
        if (!err)
            err = stat_entry(req, directory, name->stored, &holders->attr);
        if (err != -ENOENT && err != -ENAMETOOLONG)
            return err;
    }
}

static bool can_have_several_holders(const struct directory *directory)
{
    return directory->source->keyring->count > 1 || directory_has_variants(directory);
}

/* Returns the tag that `shown` ends in and yields the rest, or returns NULL. */
static const char *split_tag(const char *shown, char untagged[SHOWN_NAME_BYTES])
{
    const size_t length = strlen(shown);
    const char *tag;

    if (length <= TAG_LENGTH || length >= SHOWN_NAME_BYTES)
        return NULL;
    tag = shown + length - TAG_LENGTH;
    if (strncmp(tag, TAG_START, strlen(TAG_START)) != 0)
        return NULL;
    *(char *)mempcpy(untagged, shown, length - TAG_LENGTH) = '\0';
    return tag;
}

/* -ENOENT unless name->shown is the tagged name of a holder. */
static int find_tagged(struct request *req, const struct directory *directory, struct name *name)
{
    struct holders holders = holders_of(directory);
    char untagged[SHOWN_NAME_BYTES];
    const char *shown = name->shown, *tag = split_tag(shown, untagged);
    int err;

    if (!tag)
        return -ENOENT;
    name->shown = untagged;
    do
        err = next_holder(req, &holders, name);
    while (!err && strcmp(tag_of(name->stored, &holders.attr).text, tag) != 0);
    name->shown = shown;
    return err;
}

int name_find(struct request *req, const struct directory *directory, const char *shown,
              struct name *name)
{
    struct holders holders;
    int err;

    pass_through(name, shown);
    if (!source_hides_names(directory->source))
        return 0;
    err = directory_learn_id(req, directory);
    if (err)
        return err;
    if (!can_have_several_holders(directory))
        return seal_anew(req, directory, name);
    holders = holders_of(directory);
    err = next_holder(req, &holders, name);
    if (err == -ENOENT)
        err = find_tagged(req, directory, name);
    return err == -ENOENT ? seal_anew(req, directory, name) : err;
}

int name_prepare(struct request *req, const struct directory *directory, const char *shown,
                 struct name *name)
{
    int err;

    pass_through(name, shown);
    if (!source_hides_names(directory->source))
        return 0;
    err = directory_store_id(req, directory);
    if (!err)
        err = name_find(req, directory, shown, name);
    return err || !name->long_size ? err : long_name_store(req, directory->fd, name);
}

static bool has_entry(struct request *req, const struct directory *directory,
                      const struct name *long_name, const char *suffix)
{
    char stored[REFERENCE_LENGTH + NAME_MAX + 1];
    struct stat attr;

    snprintf(stored, sizeof(stored), "%.*s%s", REFERENCE_LENGTH, long_name->stored, suffix);
    return stat_entry(req, directory, stored, &attr) != -ENOENT;
}

/* A sync tool's copy of an entry needs the same file as the entry does. */
static bool has_copy(struct request *req, const struct directory *directory,
                     const struct name *long_name)
{
    if (!directory_has_copies(req, directory))
        return false;
    for (const struct variant *variant = directory->state->variants; variant;
         variant = variant->next)
        if (has_entry(req, directory, long_name, variant->suffix))
            return true;
    return false;
}

void name_tidy(struct request *req, const struct directory *directory, const struct name *name)
{
    if (name->long_size && !has_entry(req, directory, name, "") && !has_copy(req, directory, name))
        long_name_drop(req, directory->fd, name);
}

int name_reseal(struct request *req, const struct directory *directory, const struct name *found,
                struct name *name)
{
    int err = directory_store_id(req, directory);

    pass_through(name, found->shown);
    if (!err)
        err = seal_anew(req, directory, name);
    if (!err && name->long_size)
        err = long_name_store(req, directory->fd, name);
    if (!err)
        err = tree_rename_unless_taken(req, directory->fd, found->stored, name->stored);
    name_tidy(req, directory, err ? name : found);
    return err;
}

static int keep_tagged_name(struct request *req, const struct directory *directory,
                            struct name *twin, const struct stat *attr)
{
    const char *shown = twin->shown;
    char tagged[SHOWN_NAME_BYTES];
    struct name resealed;
    int err;

    snprintf(tagged, sizeof(tagged), "%s%s", shown, tag_of(twin->stored, attr).text);
    /* No new entry could have so long a name, so this one will come to have the untagged one. */
    if (strlen(tagged) > NAME_MAX)
        return 0;
    twin->shown = tagged;
    err = name_reseal(req, directory, twin, &resealed);
    twin->shown = shown;
    return err;
}

static int remove_alias(struct request *req, const struct directory *directory,
                        const struct name *alias)
{
    const int err = backing_unlink(req, directory->fd, alias->stored, 0);

    name_tidy(req, directory, alias);
    return err;
}

static int settle_holders(struct request *req, const struct directory *directory, const char *shown)
{
    struct holders holders = holders_of(directory);
    struct stat first;
    struct name twin;
    int err;

    pass_through(&twin, shown);
    err = next_holder(req, &holders, &twin);
    first = holders.attr;
    while (!err && (err = next_holder(req, &holders, &twin)) == 0) {
        if (!is_same_inode(&holders.attr, &first))
            err = keep_tagged_name(req, directory, &twin, &holders.attr);
        else if (has_several_names(&holders.attr))
            err = remove_alias(req, directory, &twin);
    }
    return err == -ENOENT ? 0 : err;
}

int name_settle_twins(struct request *req, const struct directory *directory, const char *shown)
{
    char untagged[SHOWN_NAME_BYTES];
    int err;

    if (!source_hides_names(directory->source))
        return 0;
    err = directory_learn_id(req, directory);
    if (err)
        return err;
    directory_survey(req, directory);
    if (!can_have_several_holders(directory))
        return 0;
    /* A tag depends on the inode, and would change when its file is replaced. */
    err = split_tag(shown, untagged) ? settle_holders(req, directory, untagged) : 0;
    return err ? err : settle_holders(req, directory, shown);
}

/* For an entry that may not be the first holder of its name. Returns its kind, and may tag it. */
static int rank_among_holders(struct request *req, const struct directory *directory,
                              struct name *name)
{
    struct holders holders = holders_of(directory);
    struct name first;
    struct stat attr;
    int err;

    pass_through(&first, name->shown);
    err = next_holder(req, &holders, &first);
    if (!err && strcmp(first.stored, name->stored) == 0)
        return ENTRY_USERS;
    if (!err)
        err = stat_entry(req, directory, name->stored, &attr);
    /* It has gone since it was listed, as any entry may have. */
    if (err)
        return err == -ENOENT ? ENTRY_USERS : err;
    /* A power cut on btrfs can keep both names of a rename. */
    if (is_same_inode(&attr, &holders.attr))
        return has_several_names(&attr) ? ENTRY_ALIAS : ENTRY_USERS;
    memcpy(name->text + strlen(name->text), tag_of(name->stored, &attr).text, TAG_LENGTH + 1);
    return ENTRY_USERS;
}

int name_reveal(struct request *req, const struct directory *directory, const char *stored,
                struct name *name)
{
    struct spelling spelling;
    int err, kind, is_variant;

    pass_through(name, stored);
    if (!source_hides_names(directory->source) || is_dot_or_dotdot(stored))
        return ENTRY_USERS;
    err = directory_learn_id(req, directory);
    if (err)
        return err;
    kind = stored_name_open(req, directory, stored, name, &spelling);
    if (kind != ENTRY_USERS)
        return kind;
    is_variant = variant_remember(directory, &spelling);
    if (is_variant < 0)
        return is_variant;
    /* The first holder may be in a variant that no listing has come to yet. */
    if (is_variant)
        directory_survey(req, directory);
    return is_variant || name->key_age ? rank_among_holders(req, directory, name) : ENTRY_USERS;
}

static int open_child(struct request *req, const struct source *source, int dir_fd,
                      const char *shown)
{
    struct directory_state state = {0};
    const struct directory directory = {source, dir_fd, &state};
    struct name name;
    int err;

    if (strcmp(shown, "..") == 0)
        return -EXDEV;
    directory_survey(req, &directory);
    err = name_find(req, &directory, shown, &name);
    directory_state_release(&state);
    return err ? err : backing_open(req, dir_fd, name.stored, O_PATH, 0);
}

int name_open_path(struct request *req, const struct source *source, const char *path)
{
    char *copy = strdup(path), *rest = copy;
    int fd = copy ? backing_reopen(req, source->root_fd, O_PATH) : -ENOMEM;
    const char *shown;

    while (fd >= 0 && (shown = strsep(&rest, "/"))) {
        const int parent_fd = fd;

        if (!*shown || strcmp(shown, ".") == 0)
            continue;
        fd = open_child(req, source, parent_fd, shown);
        backing_close(req, parent_fd);
    }
    free(copy);
    return fd;
}
