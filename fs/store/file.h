/*
 * An open regular file of the source, plain or encrypted, for any number of threads. There must be
 * one per inode. Failures are negative errnos, with -EBADMSG for damage and -ENOKEY for want of a
 * key.
 */
#pragma once

#include "fs/backing/calls.h"
#include "fs/store/content.h"
#include "fs/store/staging.h"
#include "fs/store/store.h"
#include "fs/util/range_lock.h"

/* Locks, outermost first: gate, blocks, attr_lock. The members are private to fs/store/. */
struct file {
    struct store *store;
    struct range_lock gate;    /* shared by whatever changes the file; a conversion has it alone */
    struct range_lock blocks;  /* by block number; a change of size holds all from the end on */
    pthread_mutex_t attr_lock; /* for those who only ask about the file, and must not wait long */

    /* Changed under all of `blocks` and attr_lock; either is enough for reading. */
    struct backing_file target;
    int access; /* O_RDONLY, O_WRONLY or O_RDWR */

    /* The same, and the gate is enough as well. */
    struct content content;
    struct staged *staged; /* during a conversion: the image, from which `content` is served */

    /* These two exclude each other, and are raised under attr_lock. */
    atomic_uint conversions; /* running or waiting */
    atomic_bool is_lent;

    atomic_bool damage_logged;
};

/* Opens the file behind `fd`, which may be O_PATH. Mends what a crash tore in it. */
int file_open(struct store *store, int fd, bool writable, struct file **out);

/* Opens a file with a damaged header for reading, if one copy of the header is authentic. */
int file_open_salvaged(struct store *store, int fd, struct file **out);

/* Writes the authentic copy of a damaged header over the other. The file must not be open. */
int file_repair_header(struct store *store, int fd);

/* Creates a file, which never appears without its header. -EEXIST if the name is taken. */
int file_create(struct store *store, int dir_fd, const char *name, mode_t mode, enum format format,
                struct file **out);

/* Lets an open file serve another opener. Calls for one file must not overlap. */
int file_widen_access(struct file *file, bool writable);

void file_close(struct file *file);

/*
 * Learns the format of a file that is not open, and fills `attr` with the stored size replaced by
 * the content's. Needs no key. `settled` is cleared if the stored size does not lead to it.
 */
int file_inspect(struct store *store, int fd, struct backing_stat *attr, enum format *format,
                 bool *settled);

/* The attributes as users see them. These three do not wait for I/O or for a conversion. */
int file_stat(struct file *file, struct backing_stat *attr);
enum format file_format(struct file *file);

/* A new O_PATH descriptor, which works even if the file has no name left. */
int file_path_fd(struct file *file);

/* As their namesakes in content.h. */
ssize_t file_read(struct file *file, void *into, size_t length, uint64_t offset);
ssize_t file_write(struct file *file, const void *from, size_t length, uint64_t offset);
int file_resize(struct file *file, uint64_t size);
int file_allocate(struct file *file, int mode, uint64_t offset, uint64_t length);
int64_t file_seek(struct file *file, uint64_t offset, int whence);

/* As copy_file_range(2). */
ssize_t file_copy(struct file *from, uint64_t from_offset, struct file *to, uint64_t to_offset,
                  size_t length);

int file_sync(struct file *file, bool data_only);

/* Reports what the source keeps for close(). */
int file_flush(struct file *file);

/*
 * Brackets a change to the file's mode or times, which a conversion would undo. Waits for one in
 * progress and completes one that failed halfway. On failure there is nothing to end.
 */
int file_begin_change(struct file *file, struct range *gate);
void file_end_change(struct file *file, struct range *gate);

/* Asked now and then during a long conversion; true abandons it with -EINTR. */
struct cancellation {
    bool (*requested)(void *context);
    void *context;
};

/*
 * Encrypts with GCM or XTS, or decrypts with FORMAT_PLAIN; returns when that is durable. A file
 * that is already on that side stays as it is. Readers go on meanwhile. The file must be writable.
 * -EBUSY if it is lent.
 */
int file_convert(struct file *file, enum format format, const struct cancellation *cancellation);

/* Whether the file is served from the image of a conversion, which a change would complete. */
bool file_is_converting(struct file *file);

/* Gives a plain file a FORMAT_VERBATIM header, after which its content may be anything. */
int file_wrap(struct file *file);

/*
 * Returns a new descriptor through which the file may be read and written directly, or -EBUSY if it
 * is not plain or may not stay so. Calls for one file must not overlap, and must alternate.
 */
int file_lend(struct file *file);

/* Does the file_wrap() that the borrower's writes may have called for. */
void file_take_back(struct file *file);
