/*
 * A stored format: how a file's content lies in its backing file. Each format is one file in this
 * folder that fills a struct format, and one row in content.c. Other code goes by the table alone.
 *
 * The operations take no locks: fs/store/file.h says who may call what at the same time. Failures
 * are negative errnos, with -EBADMSG for damage.
 */
#pragma once

#include "base/range_lock.h"
#include "crypto/header.h"
#include "fs/backing/data.h"
#include "fs/format/recent_pages.h"

/* One backing file, and what is needed to read and change its content. */
struct content {
    const struct format *format;
    const struct backing_file *file;
    struct id id;
    struct file_key *key;  /* NULL unless encrypted */
    _Atomic uint64_t size; /* holds only if encrypted: others may change plaintext below us */

    /* For pages.h. The last two belong to whoever has locked the end of the file. */
    uint8_t header[HEADER_BYTES];
    struct recent_pages recent; /* never the last one */
    bool is_end_clear;          /* nothing but zeros lies past the end */
    uint8_t *last_page;         /* its content, or NULL if that is not at hand */
};

/*
 * A stretch of the content. Adjacent blocks that fail alike make one piece. One without length is
 * about the stored bytes past the end: they are damaged (-EBADMSG), which loses nothing, or they
 * show that the file was once meant to be longer (-ENODATA).
 */
struct piece {
    uint64_t offset;
    uint64_t length;
    const uint8_t *data; /* NULL for a hole, and with an error */
    int error;           /* -EBADMSG for damage, or what the source reported */
};

/* A result other than 0 ends the scan and becomes its result. */
typedef int piece_visitor(void *context, const struct piece *piece);

/* Turns a content's size into the length of its backing file, or back. */
typedef uint64_t format_size(const struct format *format, uint64_t size);

/* The bytes of content from which a write has to keep other readers and writers. */
typedef struct range format_reach(const struct content *content, uint64_t offset, uint64_t length);

/* At most MAX_IO_BYTES at a time. A read is short only at the end of the file. */
typedef ssize_t format_read(struct request *req, const struct content *content, void *into,
                            size_t length, uint64_t offset);

/* A failure leaves all bytes outside the range as they were. Only plaintext can be short. */
typedef ssize_t format_write(struct request *req, struct content *content, const void *from,
                             size_t length, uint64_t offset);

typedef int format_resize(struct request *req, struct content *content, uint64_t size);

/* As fallocate(2), with KEEP_SIZE, PUNCH_HOLE and ZERO_RANGE. */
typedef int format_allocate(struct request *req, struct content *content, int mode, uint64_t offset,
                            uint64_t length);

/* As lseek(2) with SEEK_DATA or SEEK_HOLE. */
typedef int64_t format_seek(struct request *req, const struct content *content, uint64_t offset,
                            int whence);

/* Visits the pieces of the content in order, and goes on past damage. */
typedef int format_scan(struct request *req, const struct content *content, piece_visitor *visit,
                        void *context);

struct format {
    const char *name; /* the cipher's, or "none" */
    unsigned version; /* of an encrypted format; else 0 */
    enum header_kind kind;
    enum cipher cipher;
    bool is_plaintext;     /* false also where the header is too damaged to tell */
    bool is_bare;          /* the backing file is the content, so others can use it without us */
    bool is_authenticated; /* a read notices damage */
    bool has_redo_records; /* see redo.h */
    const struct layout *layout; /* of an encrypted format; else NULL */

    /* Whether a file that has no header may have had this one. NULL if nothing shows that. */
    bool (*resembles)(const uint8_t start[2 * BLOCK_BYTES], uint64_t length);

    format_size *stored_size;
    format_size *content_size;
    format_reach *reach;
    format_read *read; /* NULL, as are those below, for a file that cannot be opened */
    format_seek *seek;
    format_scan *check; /* NULL if there is nothing to check */
    format_resize *resize;
    format_write *write; /* these two are NULL in an outdated format, which can only be emptied */
    format_allocate *allocate;
};

static inline bool format_is_encrypted(const struct format *format)
{
    return format->cipher != NO_CIPHER;
}

/* Such a file is only read. It is upgraded to the newest version before its first change. */
static inline bool format_is_outdated(const struct format *format)
{
    return format_is_encrypted(format) && format->version < FORMAT_VERSION;
}

/* An exclusive claim on the whole blocks of `unit` bytes that a range touches. */
static inline struct range blocks_touched(uint64_t offset, uint64_t length, uint64_t unit)
{
    return (struct range){.first = offset / unit * unit,
                          .last = (offset + length + unit - 1) / unit * unit - 1,
                          .exclusive = true};
}

/* Reads all that a format can read. For `check`, and for rescuing a file. */
format_scan content_scan;
