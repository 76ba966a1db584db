/*
 * An open regular file of the source, plain or encrypted, for any number of threads. There must be
 * one per inode. Failures are negative errnos, with -EBADMSG for damage and -ENOKEY for want of a
 * key.
 */
#pragma once

#include "fs/format/content.h"
#include "fs/store/staging.h"
#include "fs/store/store.h"

/* What a read through a file's descriptors does to its access time. */
enum atime_mode {
    ATIME_STAYS,
    ATIME_MOVES,
    ATIME_UNKNOWN,
};

/* The locks are listed outermost first. The members are private to fs/store/. */
struct file {
    struct store *store;
    struct range_lock gate; /* shared by whatever changes the file; a conversion has it alone */
    struct range_lock descriptors; /* keeps `target` open through a sync, which needs no bytes */
    struct range_lock bytes;       /* of the content; a writer claims what its format reaches */
    pthread_mutex_t attr_lock; /* for those who only ask about the file, and must not wait long */

    /* Changed under all of the last three locks; any of them is enough for reading. */
    struct backing_file target;
    int access; /* O_RDONLY, O_WRONLY or O_RDWR */

    /* Changed under all of the gate, `bytes` and attr_lock; any of them is enough for reading. */
    struct content content;
    struct staged *staged; /* during a conversion: the image, from which `content` is served */

    /* These two exclude each other, and are raised under attr_lock. */
    atomic_uint conversions; /* running or waiting */
    atomic_bool is_passed_through;

    _Atomic enum atime_mode atime_mode; /* changed under attr_lock */
    _Atomic uint64_t changes;           /* that have ended, counted from 1 */
    _Atomic uint64_t synced_changes;    /* how many file_sync_change() last found, or 0 */
    atomic_bool damage_logged;

    /* For file_secure_overwrite(). The first three are values that `changes` has had, or 0. */
    _Atomic uint64_t emptied_at;
    _Atomic uint64_t emptied_in_place_at; /* the same, if a page of the old content was kept */
    _Atomic uint64_t secured_at;
    atomic_int secure_error; /* the source reports it only once, so it is kept for the next sync */
};

/* file_open.c */

/* Opens the file behind `fd`, which may be O_PATH. Mends what a crash tore in it. */
int file_open(struct request *req, struct store *store, int fd, bool writable, struct file **out);

/* Opens a file with a damaged header for reading, if one copy of the header is authentic. */
int file_open_salvaged(struct request *req, struct store *store, int fd, struct file **out);

/* Writes the authentic copy of a damaged header over the other. The file must not be open. */
int file_repair_header(struct request *req, struct store *store, int fd);

/*
 * Creates a file, which never appears without its header, and fills `attr` as file_stat() does.
 * -EEXIST if the name is taken.
 */
int file_create(struct request *req, struct store *store, int dir_fd, const char *name, mode_t mode,
                const struct format *format, struct file **out, struct backing_stat *attr);

/* Lets an open file serve another opener. Calls for one file must not overlap. */
int file_widen_access(struct request *req, struct file *file, bool writable);

void file_close(struct request *req, struct file *file);

/* Puts a file that may have changed into the store's format cache. Nobody may be using it. */
void file_remember_format(struct request *req, struct file *file);

/*
 * Learns the format of a file that is not open, and fills `attr` with the stored size replaced by
 * the content's. `attr` comes with what the source had before. Needs no key. `settled` is cleared
 * if the stored size does not lead to it.
 */
int file_inspect(struct request *req, struct store *store, int fd, struct backing_stat *attr,
                 const struct format **format, bool *settled);

/* The attributes as users see them. These four do not wait for I/O or for a conversion. */
int file_stat(struct request *req, struct file *file, struct backing_stat *attr);
const struct format *file_format(struct file *file);

/* Whether the file is served from the image of a conversion, which a change would complete. */
bool file_is_converting(struct file *file);

/* Whether it is under a key that a rotation has replaced. */
bool file_has_old_key(struct file *file);

/*
 * The first wipes the key and the plaintext of a file that nobody is writing to, and then reading
 * it gives -ENOKEY until the second. No other call on the file may overlap either.
 */
void file_lock(struct file *file);
void file_unlock(struct request *req, struct file *file);

/* A new O_PATH descriptor, which works even if the file has no name left. */
int file_path_fd(struct request *req, struct file *file);

/* The file's own descriptor, or -1 if file_widen_access() could still replace that. */
int file_lasting_fd(struct file *file);

/* file_read.c. The first two, and the first three of file_write.c, are as in format.h. */

/*
 * Says whether the reads that follow are a caller's, and so move the access time as the source
 * sees fit. A file is opened without that, and any change or seek ends it, since these read too.
 */
void file_expect_reads(struct request *req, struct file *file, bool are_callers);

ssize_t file_read(struct request *req, struct file *file, void *into, size_t length,
                  uint64_t offset);
int64_t file_seek(struct request *req, struct file *file, uint64_t offset, int whence);

/* Visits all pieces of the file; with `only_checks`, none if its format has nothing to check. */
int file_scan(struct request *req, struct file *file, bool only_checks, piece_visitor *visit,
              void *context);

/*
 * -EBADMSG unless the file is bare and all zeros. A source that hides names serves no other file of
 * plaintext. That one is what a power cut can leave of a new file, and it is no news to anyone.
 */
int file_check_blank(struct request *req, struct file *file);

/* 1 if the content, stored bare, would pass for a file with a header; else 0 or an errno. */
int file_head_is_claimed(struct request *req, struct file *file);

/* Counts a result of -EBADMSG, and logs it once per open file. Needs `bytes`. */
void file_note_damage(struct request *req, struct file *file, int64_t result, uint64_t offset);

/* file_convert.c */

typedef bool abandon_test(struct request *req);

/*
 * Encrypts into `format`, or decrypts if that is bare; returns when that is durable. A file that is
 * already on that side stays as it is. Readers go on meanwhile. The file must be writable. -EBUSY
 * under passthrough, and -EDEADLK if it holds the source's secret. A long conversion asks
 * `is_abandoned`, unless NULL, now and then, and gives -EINTR.
 */
int file_convert(struct request *req, struct file *file, const struct format *format,
                 abandon_test *is_abandoned);

/*
 * As file_convert(), from an outdated format or an old key to the newest. Other files are left. The
 * upgraded file has at most `max_size` bytes, so that a truncation need not copy what it drops.
 */
int file_upgrade(struct request *req, struct file *file, uint64_t max_size,
                 abandon_test *is_abandoned);

/*
 * batch.c: as file_convert() on each file, or as file_upgrade() if `format` is NULL, but with a few
 * syncs of the whole filesystem for all of them. It passes over any file that gives trouble, so it
 * only speeds up those calls, which should follow. The files are on the source's own, local
 * filesystem. It sorts them.
 */
void files_convert_together(struct request *req, struct file **files, size_t count,
                            const struct format *format);

/* Puts a header before a bare file, after which its content may be anything. */
int file_wrap(struct request *req, struct file *file);

/* Takes the gate, shared or alone. Waiting for it counts as a stall. */
void file_lock_gate(struct request *req, struct file *file, struct range *gate, bool exclusive);

/*
 * Brackets a change to the file, which a conversion would undo. Waits for one in progress and
 * completes one that failed halfway. On failure there is nothing to end.
 */
int file_begin_change(struct request *req, struct file *file, struct range *gate);
void file_end_change(struct file *file, struct range *gate);

/*
 * Returns a new descriptor through which the file may be read and written without our locks, or
 * -EBUSY if it is not bare or may not stay so. Calls for one file must not overlap, and must
 * alternate with file_end_passthrough(), which does the file_wrap() that those writes may have
 * called for.
 */
int file_begin_passthrough(struct request *req, struct file *file);
void file_end_passthrough(struct request *req, struct file *file);

/* file_write.c. Each change first upgrades a file in an outdated format, and fails if that does. */

ssize_t file_write(struct request *req, struct file *file, const void *from, size_t length,
                   uint64_t offset);
int file_resize(struct request *req, struct file *file, uint64_t size);
int file_allocate(struct request *req, struct file *file, int mode, uint64_t offset,
                  uint64_t length);

/* As copy_file_range(2). After a short copy, `*has_failed` says if a write failed, maybe in part.
 */
ssize_t file_copy(struct request *req, struct file *from, uint64_t from_offset, struct file *to,
                  uint64_t to_offset, size_t length, bool *has_failed);

int file_sync(struct request *req, struct file *file, bool data_only);

/*
 * As file_sync(), for a change that was to be durable when it returned. The kernel may ask for the
 * same again, so a sync of the data that follows with no change in between does nothing.
 */
int file_sync_change(struct request *req, struct file *file, bool data_only);

/* The present point in the file's history, for file_secure_overwrite(). */
uint64_t file_moment(const struct file *file);

/* For a file that was emptied just before it was opened. It counts as emptied from now on. */
void file_recall_emptying(struct file *file);

/*
 * For a writer who is closing the file, and opened it at the moment `opened_at`. If it was emptied
 * since, this sends the new content to the device, as ext4, XFS and btrfs do at close(). With
 * `may_go_on`, a file that is still empty is left alone. Returns 1 if there was work, or 0.
 */
int file_secure_overwrite(struct request *req, struct file *file, uint64_t opened_at,
                          bool may_go_on);

/* Reports what the source keeps for close(). */
int file_flush(struct request *req, struct file *file);
