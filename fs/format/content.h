/* Which format a backing file has, and taking it up in that format. Failures are as in format.h. */
#pragma once

#include "fs/format/format.h"
#include "fs/keys/source.h"

/* The formats that files can be given. */
extern const struct format plain_format, verbatim_format, gcm_format, xts_format, gcm_v1_format,
    xts_v1_format;

/* The first bytes of a backing file, and what they say. */
struct head {
    uint8_t bytes[HEADER_BYTES];
    struct header header;
};

/* Reads nothing from a source without keys. */
int head_read(struct request *req, struct head *head, const struct source *source, int open_fd);

/* Never NULL: a marker and a damaged header have a format too, which cannot be opened. */
const struct format *head_format(const struct head *head);

/* The encrypted format of this name and version, or NULL. */
const struct format *format_of_cipher(const char *name, unsigned version);

/* Takes up a file. -EBADMSG if it cannot be opened, and -ENOKEY if that needs a missing key. */
int content_attach(struct request *req, struct content *content, const struct source *source,
                   const struct backing_file *file, const struct head *head);

/* Gives an empty backing file a format. An encrypted one needs the source's master key. */
int content_create(struct request *req, struct content *content, const struct source *source,
                   const struct backing_file *file, const struct format *format);

void content_release(struct request *req, struct content *content);
