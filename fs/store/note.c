#include "fs/store/note.h"

#include "crypto/bytes.h"
#include "fs/backing/tree.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#define SET_ID_BITS ((mode_t)(S_ISUID | S_ISGID))

/* Follows the NUL of the path, if it is there at all. */
struct stored_addition {
    uint8_t uid[4];
    uint8_t gid[4];
    uint8_t length[8];
    uint8_t nul; /* with which every note ends */
};

/* Follows that in turn, if it is there at all. */
struct stored_birth {
    uint8_t ns[8];
    uint8_t nul;
};

/* The inode and path are only a hint: the marker in the file is what counts. */
struct stored_note {
    uint8_t magic[8];
    uint8_t inode[8];
    uint8_t mode[4];
    uint8_t times[2][12]; /* seconds, nanoseconds */
    uint8_t capability_size[4];
    uint8_t capability[MAX_CAPABILITY_BYTES];
    /* relative to the source */
    char path[PATH_MAX + sizeof(struct stored_addition) + sizeof(struct stored_birth)];
};

static_assert(offsetof(struct stored_note, path) == 80, "the note has no padding");

static const uint8_t magic[8] = "MFSNOTE1";

int note_take(struct request *req, struct note *note, int target_fd)
{
    struct backing_stat attr;
    int err = backing_stat(req, target_fd, "", &attr);
    ssize_t size;

    if (err)
        return err;
    *note = (struct note){.is_known = true,
                          .is_trusted = true,
                          .inode = attr.st.st_ino,
                          .mode = attr.st.st_mode,
                          .uid = attr.st.st_uid,
                          .gid = attr.st.st_gid,
                          .length = (uint64_t)attr.st.st_size,
                          .birth_ns = attr.birth_ns,
                          .times = {attr.st.st_atim, attr.st.st_mtim}};
    size = backing_getxattr(req, target_fd, CAPABILITY_XATTR, note->capability,
                            sizeof(note->capability));
    note->capability_size = (size_t)MAX(size, 0);
    return size < 0 && size != -ENODATA && size != -EOPNOTSUPP ? (int)size : 0;
}

int note_write(struct request *req, const struct note *note, const struct source *source,
               const struct backing_file *into, int target_fd)
{
    struct stored_note stored = {0};
    struct stored_addition addition = {0};
    struct stored_birth birth = {0};
    char root[PATH_MAX], path[PATH_MAX], *end;

    memcpy(stored.magic, magic, sizeof(magic));
    put_le(stored.inode, note->inode, 8);
    put_le(stored.mode, note->mode, 4);
    for (size_t i = 0; i < 2; i++) {
        put_le(stored.times[i], (uint64_t)note->times[i].tv_sec, 8);
        put_le(stored.times[i] + 8, (uint64_t)note->times[i].tv_nsec, 4);
    }
    put_le(stored.capability_size, note->capability_size, 4);
    memcpy(stored.capability, note->capability, note->capability_size);
    put_le(addition.uid, note->uid, 4);
    put_le(addition.gid, note->gid, 4);
    put_le(addition.length, note->length, 8);
    put_le(birth.ns, (uint64_t)note->birth_ns, 8);

    backing_path(req, source->root_fd, root);
    backing_path(req, target_fd, path);
    end = stpcpy(stored.path, path_is_within(path, root) ? path + strlen(root) : "") + 1;
    end = mempcpy(end, &addition, sizeof(addition));
    end = mempcpy(end, &birth, sizeof(birth));
    return backing_write(req, into, &stored, (size_t)(end - (char *)&stored), 0, NULL);
}

int note_read(struct request *req, struct note *note, int dir_fd, const char *name,
              char path[PATH_MAX])
{
    struct stored_birth birth = {0};
    struct stored_addition addition;
    struct stored_note stored;
    size_t path_end;
    const ssize_t size = tree_read_file(req, dir_fd, name, &stored, sizeof(stored));

    if (size < 0 && size != -EFBIG)
        return (int)size;
    if (size <= (ssize_t)offsetof(struct stored_note, path) || ((const char *)&stored)[size - 1] ||
        memcmp(stored.magic, magic, sizeof(magic)) != 0 ||
        get_le(stored.capability_size, 4) > MAX_CAPABILITY_BYTES)
        return -ENOENT;

    path_end = offsetof(struct stored_note, path) + strlen(stored.path) + 1;
    memset(&addition, UINT8_MAX, sizeof(addition));
    if ((size_t)size >= path_end + sizeof(addition))
        memcpy(&addition, (const char *)&stored + path_end, sizeof(addition));
    if ((size_t)size >= path_end + sizeof(addition) + sizeof(birth))
        memcpy(&birth, (const char *)&stored + path_end + sizeof(addition), sizeof(birth));
    *note = (struct note){.is_known = true,
                          .uid = (uid_t)get_le(addition.uid, 4),
                          .gid = (gid_t)get_le(addition.gid, 4),
                          .length = get_le(addition.length, 8),
                          .birth_ns = (int64_t)get_le(birth.ns, 8),
                          .inode = get_le(stored.inode, 8),
                          .mode = (mode_t)get_le(stored.mode, 4),
                          .capability_size = get_le(stored.capability_size, 4)};
    for (size_t i = 0; i < 2; i++) {
        note->times[i].tv_sec = (time_t)get_le(stored.times[i], 8);
        note->times[i].tv_nsec = (long)get_le(stored.times[i] + 8, 4);
    }
    memcpy(note->capability, stored.capability, note->capability_size);
    snprintf(path, PATH_MAX, "%.*s", PATH_MAX - 1, stored.path);
    return 0;
}

/* Privileges go back only to the very file that had them, with the same owner and permissions. */
static bool gives_privileges(const struct note *note, const struct stat *attr)
{
    const bool has_same_owner =
        note->uid == (uid_t)-1 || (note->uid == attr->st_uid && note->gid == attr->st_gid);

    return note->is_trusted && note->inode == attr->st_ino && has_same_owner &&
           ((note->mode ^ attr->st_mode) & ~SET_ID_BITS) == 0;
}

mode_t note_mode(const struct note *note, const struct stat *attr)
{
    if (!note->is_trusted)
        return attr->st_mode & ~SET_ID_BITS;
    return attr->st_mode | (gives_privileges(note, attr) ? note->mode & SET_ID_BITS : 0);
}

/* The times come first: once they are back, recovery takes the file for finished. */
int note_restore(struct request *req, const struct note *note, int target_fd)
{
    struct backing_stat attr;
    int err = note->is_known ? backing_stat(req, target_fd, "", &attr) : 0;

    if (err || !note->is_known)
        return err;
    err = backing_utimens(req, target_fd, note->times);
    if (!err && note_mode(note, &attr.st) != attr.st.st_mode)
        err = backing_chmod(req, target_fd, note_mode(note, &attr.st));
    if (!err && note->capability_size && gives_privileges(note, &attr.st))
        err = backing_setxattr(req, target_fd, CAPABILITY_XATTR, note->capability,
                               note->capability_size, 0);
    /* Without privilege, these are lost as after any other write. */
    return err == -EPERM ? 0 : err;
}
