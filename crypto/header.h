/* The header by which a backing file says that it is not plain. See docs/format.md. */
#pragma once

#include "crypto/block.h"

#define FORMAT_VERSION    2 /* the newest */
#define HEADER_COPY_BYTES 64
#define HEADER_BYTES      128 /* two identical copies */
#define ID_BYTES          16
#define MASTER_KEY_BYTES  32

struct id {
    uint8_t bytes[ID_BYTES];
};

struct master_key {
    uint8_t bytes[MASTER_KEY_BYTES];
};

/* What a backing file says that it is. */
enum header_kind {
    HEADER_NONE, /* the backing file is the content */
    HEADER_GCM,
    HEADER_XTS,
    HEADER_GCM_V1,
    HEADER_XTS_V1,
    HEADER_VERBATIM,   /* unencrypted content that would itself pass for a header */
    HEADER_CONVERTING, /* a marker: the content is in a staged image named by the file id */
    HEADER_DAMAGED,    /* ours, but the header is unusable */
};

struct header {
    enum header_kind kind;
    struct id file;
    const char *damage; /* for people, with HEADER_DAMAGED */
};

/* Makes a random source id, one that zeros cannot complete. Returns 0 or a negative errno. */
int source_id_generate(struct id *source);

/*
 * Whether a backing file that begins with `head` belongs to this source, even if damaged. `size`
 * is at most HEADER_BYTES, and less only if the file is. Appending zeros to a file that is not
 * claimed never makes it claimed.
 */
bool header_is_claimed(const uint8_t *head, size_t size, const struct id *source);

/* Whether a whole file of `size` bytes, too few to be claimed, is how this source's headers begin.
 */
bool header_is_stub(const uint8_t *head, size_t size, const struct id *source);

/* Whether `head` begins with a measfs header of any source and version. Yields that source's id. */
bool header_names_source(const uint8_t *head, size_t size, struct id *source);

/* Classifies a backing file without a key. header_unlock() authenticates an encrypted one. */
struct header header_parse(const uint8_t *head, size_t size, const struct id *source);

/*
 * Writes HEADER_BYTES to `out`. An encrypted kind needs `master` and also yields the file's key,
 * to be freed with file_key_free(); the others leave *key NULL. Returns 0 or a negative errno.
 */
int header_build(uint8_t *out, const struct header *header, const struct id *source,
                 const struct master_key *master, struct file_key **key);

/* Yields the key of an encrypted file, or -EBADMSG if its header is not authentic. */
int header_unlock(const uint8_t *head, const struct master_key *master, struct file_key **key);

/* Mends a damaged header in memory from its other copy. False if neither copy is authentic. */
bool header_salvage(uint8_t *head, const struct id *source, const struct master_key *master);

/* False only if neither copy is authentic under `master`. */
bool header_may_have_key(const uint8_t *head, const struct id *source,
                         const struct master_key *master);
