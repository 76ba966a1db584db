#include "crypto/header.h"

#include "crypto/bytes.h"
#include "crypto/kdf.h"
#include "crypto/secret.h"

#include <assert.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#define CHECK_BYTES 24

/* Another source's id is this close with a probability of 3e-19. */
#define MAX_FLIPPED_ID_BITS 16

/* The magic and four bytes of the id: anything shorter could be anyone's file. */
#define MIN_CUT_HEADER 8

struct stored_copy {
    uint8_t magic[4];
    struct id source;
    uint8_t version[2];
    uint8_t kind[2];
    struct id file;
    uint8_t check[CHECK_BYTES]; /* covers all of the above */
};

#define CHECKED_BYTES offsetof(struct stored_copy, check)
#define MARK_BYTES    offsetof(struct stored_copy, version)

static_assert(sizeof(struct stored_copy) == HEADER_COPY_BYTES, "the header has no padding");

static const uint8_t magic[] = {0x89, 'M', 'F', 'S'};

/* How each kind is stored. Those that version 2 did not change are still written as version 1. */
static const struct {
    unsigned version;
    unsigned number;
} stored_kinds[HEADER_DAMAGED] = {
    [HEADER_GCM] = {2, 1},    [HEADER_XTS] = {2, 2},      [HEADER_GCM_V1] = {1, 1},
    [HEADER_XTS_V1] = {1, 2}, [HEADER_VERBATIM] = {1, 3}, [HEADER_CONVERTING] = {1, 4},
};

/* Of the kinds that are stored, all but these two are encrypted. */
static bool has_key(enum header_kind kind)
{
    return kind != HEADER_VERBATIM && kind != HEADER_CONVERTING;
}

int source_id_generate(struct id *source)
{
    int err;

    do
        err = random_bytes(source->bytes, ID_BYTES);
    while (!err && memchr(source->bytes, 0, ID_BYTES));
    return err;
}

/* What the file lacks reads as zeros. */
static void load_copies(struct stored_copy *copies, const uint8_t *head, size_t size)
{
    memset(copies, 0, HEADER_BYTES);
    memcpy(copies, head, size);
}

static bool resembles(const struct id *found, const struct id *source)
{
    int flipped = 0;

    for (size_t i = 0; i < ID_BYTES; i++)
        flipped += __builtin_popcount(found->bytes[i] ^ source->bytes[i]);
    return flipped <= MAX_FLIPPED_ID_BITS;
}

static bool starts_with_mark(const uint8_t *head, size_t size, const struct id *source)
{
    return size >= sizeof(magic) && memcmp(head, magic, sizeof(magic)) == 0 &&
           memcmp(head + sizeof(magic), source->bytes, size - sizeof(magic)) == 0;
}

bool header_is_claimed(const uint8_t *head, size_t size, const struct id *source)
{
    struct stored_copy copies[2];

    if (size >= MIN_CUT_HEADER && size < MARK_BYTES && starts_with_mark(head, size, source))
        return true;
    load_copies(copies, head, size);
    return resembles(&copies[0].source, source) || resembles(&copies[1].source, source);
}

bool header_is_stub(const uint8_t *head, size_t size, const struct id *source)
{
    struct stored_copy expected = {.source = *source};

    memcpy(expected.magic, magic, sizeof(magic));
    return size > 0 && size < MIN_CUT_HEADER && memcmp(head, &expected, size) == 0;
}

bool header_names_source(const uint8_t *head, size_t size, struct id *source)
{
    struct stored_copy copies[2];

    load_copies(copies, head, size);
    *source = copies[0].source;
    return size == HEADER_BYTES && starts_with_mark(head, MARK_BYTES, source) &&
           starts_with_mark(head + HEADER_COPY_BYTES, MARK_BYTES, source);
}

/* The check of the kinds that have no key: it detects damage, not forgery. */
static int compute_digest(const struct stored_copy *copy, uint8_t *check)
{
    uint8_t digest[EVP_MAX_MD_SIZE];

    if (!EVP_Digest(copy, CHECKED_BYTES, digest, NULL, EVP_sha256(), NULL))
        return -ENOMEM;
    memcpy(check, digest, CHECK_BYTES);
    return 0;
}

/* One derivation yields check and key, so the check also commits to the key. */
static int derive(const struct stored_copy *copy, const struct master_key *master, uint8_t *check,
                  struct file_key **key)
{
    const size_t size = CHECK_BYTES + FILE_KEY_BYTES;
    uint8_t *derived = secret_alloc(size);
    int err;

    if (!derived)
        return -ENOMEM;
    err = kdf_hkdf(derived, size, (struct byte_span){master->bytes, MASTER_KEY_BYTES},
                   (struct byte_span){copy->file.bytes, ID_BYTES},
                   (struct byte_span){(const uint8_t *)copy, CHECKED_BYTES});
    if (!err) {
        memcpy(check, derived, CHECK_BYTES);
        *key = file_key_new(derived + CHECK_BYTES);
        err = *key ? 0 : -ENFILE;
    }
    secret_free(derived);
    return err;
}

static struct header damaged(const char *why)
{
    return (struct header){.kind = HEADER_DAMAGED, .damage = why};
}

static enum header_kind kind_of(const struct stored_copy *copy)
{
    enum header_kind kind = HEADER_GCM;

    while (kind < HEADER_DAMAGED && (stored_kinds[kind].version != get_le(copy->version, 2) ||
                                     stored_kinds[kind].number != get_le(copy->kind, 2)))
        kind++;
    return kind;
}

static struct header parse_copy(const struct stored_copy *copy, const struct id *source)
{
    const enum header_kind kind = kind_of(copy);
    uint8_t check[CHECK_BYTES];

    if (!starts_with_mark((const uint8_t *)copy, MARK_BYTES, source))
        return damaged("the header is damaged");
    if (kind == HEADER_DAMAGED)
        return damaged("the header is damaged, or from a later version of measfs");
    if (!has_key(kind) &&
        (compute_digest(copy, check) != 0 || memcmp(check, copy->check, CHECK_BYTES) != 0))
        return damaged("the header's checksum is wrong");
    return (struct header){.kind = kind, .file = copy->file};
}

struct header header_parse(const uint8_t *head, size_t size, const struct id *source)
{
    struct stored_copy copies[2];
    struct header first, second;

    if (!header_is_claimed(head, size, source))
        return (struct header){.kind = HEADER_NONE};

    load_copies(copies, head, size);
    first = parse_copy(&copies[0], source);
    second = parse_copy(&copies[1], source);

    /* The last steps of converting a tiny file leave only one copy standing. */
    if (first.kind == HEADER_CONVERTING)
        return first;
    if (second.kind == HEADER_CONVERTING)
        return second;
    if (size < HEADER_BYTES)
        return damaged("the header is cut short");
    if (memcmp(&copies[0], &copies[1], HEADER_COPY_BYTES) != 0)
        return damaged("the header's two copies differ");
    return first;
}

int header_build(uint8_t *out, const struct header *header, const struct id *source,
                 const struct master_key *master, struct file_key **key)
{
    struct stored_copy copy = {.source = *source, .file = header->file};
    int err;

    memcpy(copy.magic, magic, sizeof(magic));
    put_le(copy.version, stored_kinds[header->kind].version, 2);
    put_le(copy.kind, stored_kinds[header->kind].number, 2);
    *key = NULL;
    if (has_key(header->kind))
        err = derive(&copy, master, copy.check, key);
    else
        err = compute_digest(&copy, copy.check);
    memcpy(out, &copy, HEADER_COPY_BYTES);
    memcpy(out + HEADER_COPY_BYTES, &copy, HEADER_COPY_BYTES);
    return err;
}

int header_unlock(const uint8_t *head, const struct master_key *master, struct file_key **key)
{
    struct stored_copy copy;
    uint8_t check[CHECK_BYTES];
    int err;

    memcpy(&copy, head, sizeof(copy));
    err = derive(&copy, master, check, key);
    if (!err && CRYPTO_memcmp(check, copy.check, CHECK_BYTES) != 0) {
        file_key_free(*key);
        *key = NULL;
        err = -EBADMSG;
    }
    return err;
}

static bool is_authentic(const struct stored_copy *copy, const struct id *source,
                         const struct master_key *master)
{
    enum header_kind kind = parse_copy(copy, source).kind;
    struct file_key *key;

    if (kind == HEADER_DAMAGED || !has_key(kind))
        return kind == HEADER_VERBATIM;
    if (!master || header_unlock((const uint8_t *)copy, master, &key) != 0)
        return false;
    file_key_free(key);
    return true;
}

bool header_salvage(uint8_t *head, const struct id *source, const struct master_key *master)
{
    struct stored_copy copies[2];

    load_copies(copies, head, HEADER_BYTES);
    for (size_t i = 0; i < 2; i++) {
        if (is_authentic(&copies[i], source, master)) {
            memcpy(head + (1 - i) * HEADER_COPY_BYTES, &copies[i], HEADER_COPY_BYTES);
            return true;
        }
    }
    return false;
}

bool header_may_have_key(const uint8_t *head, const struct id *source,
                         const struct master_key *master)
{
    for (const uint8_t *copy = head; copy < head + HEADER_BYTES; copy += HEADER_COPY_BYTES) {
        struct file_key *key = NULL;
        const int err = starts_with_mark(copy, MARK_BYTES, source)
                            ? header_unlock(copy, master, &key)
                            : -EBADMSG;

        file_key_free(key);
        if (err != -EBADMSG)
            return true;
    }
    return false;
}
