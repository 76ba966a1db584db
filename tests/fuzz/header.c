/* The input is a set of changes to a real header, since no fuzzer would guess a source id. */
#include "crypto/header.h"
#include "crypto/bytes.h"
#include "tests/fuzz/fuzz.h"

static const struct id source = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}};
static const struct master_key master = {{42}};

/*
 * Whether these are the bytes that we would write. They need not be the original's: the fuzzer sees
 * what is compared, and so learns the other kinds of header, and any checksum that has no key.
 */
static bool is_genuine(const uint8_t *head)
{
    struct header header = header_parse(head, HEADER_BYTES, &source);
    uint8_t built[HEADER_BYTES];
    struct file_key *key;

    require(header.kind >= HEADER_GCM && header.kind < HEADER_DAMAGED);
    if (header.kind != HEADER_VERBATIM)
        header.file = (struct id){0};
    require(header_build(built, &header, &source, &master, &key) == 0);
    file_key_free(key);
    return memcmp(head, built, HEADER_BYTES) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t original[HEADER_BYTES], head[HEADER_BYTES];
    struct header header = {0};
    struct file_key *key;
    struct id named;
    size_t length;

    if (size < 2 || size > 2 + HEADER_BYTES)
        return 0;
    header.kind = (enum header_kind)(HEADER_GCM + data[0] % (HEADER_DAMAGED - HEADER_GCM));
    length = data[1] > HEADER_BYTES ? HEADER_BYTES : data[1];
    require(header_build(original, &header, &source, &master, &key) == 0);
    file_key_free(key);
    for (size_t i = 0; i < HEADER_BYTES; i++)
        head[i] = i < length ? original[i] ^ (i + 2 < size ? data[i + 2] : 0) : 0;

    header = header_parse(head, length, &source);
    if (header_names_source(head, length, &named))
        require(header_is_claimed(head, length, &named));
    require((header.kind != HEADER_NONE) == header_is_claimed(head, length, &source));
    if (header.kind >= HEADER_GCM && header.kind <= HEADER_XTS_V1 &&
        header_unlock(head, &master, &key) == 0) {
        require(is_genuine(head));
        file_key_free(key);
    }
    if (header.kind == HEADER_DAMAGED && header_salvage(head, &source, &master))
        require(is_genuine(head));
    return 0;
}
