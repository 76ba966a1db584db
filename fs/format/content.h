/* Which format a backing file has, and taking it up in that format. Failures are as in format.h. */
#pragma once

#include "fs/format/format.h"
#include "fs/keys/source.h"

/* The formats that files can be given. */
extern const struct format plain_format, verbatim_format, gcm_format, xts_format;

/* Those that are only read. */
extern const struct format gcm_v1_format, xts_v1_format;

/* The first bytes of a backing file, and what they say. */
struct head {
    uint8_t bytes[HEADER_BYTES];
    struct header header;
};

/* Reads nothing from a source without keys. */
int head_read(struct request *req, struct head *head, const struct source *source, int open_fd);

/* The same for a file that is not open. It moves none of the file's times, where that can be done.
 */
int head_look(struct request *req, struct head *head, const struct source *source, int fd);

/* Never NULL: a marker and a damaged header have a format too, which cannot be opened. */
const struct format *head_format(const struct head *head);

/* Whether some format resembles a file of `length` bytes that begins with `start`, and zeros. */
bool content_resembles_a_format(const uint8_t start[2 * BLOCK_BYTES], uint64_t length);

/* The newest format of the cipher with this name, or NULL. */
const struct format *format_of_cipher(const char *name);

/* Takes up a file. -EBADMSG if it cannot be opened, and -ENOKEY if that needs a missing key. */
int content_attach(struct request *req, struct content *content, const struct source *source,
                   const struct backing_file *file, const struct head *head);

/* Gives an empty backing file a format. An encrypted one needs the source's master key. */
int content_create(struct request *req, struct content *content, const struct source *source,
                   const struct backing_file *file, const struct format *format);

/* Wipes its key and its plaintext. An encrypted content is then locked, until content_unlock(). */
void content_release(struct content *content);
int content_unlock(struct request *req, struct content *content, const struct source *source);

static inline bool content_is_locked(const struct content *content)
{
    return format_is_encrypted(content->format) && !content->key;
}

/* Whether some of the content is stored in the page that has the header. */
bool content_shares_header_page(const struct content *content);

/* Whether either copy of a header is under a key that a rotation has replaced. */
bool header_needs_old_key(const uint8_t bytes[HEADER_BYTES], const struct source *source);
