/*
 * Decodes an input as each intake would get it. Every part lies in an allocation of its exact size,
 * so the sanitizer sees a read past its end, whether by the decoder or by a handler that trusts it.
 */
#include "fs/protocol/message.h"
#include "tests/fuzz/fuzz.h"

#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/param.h>

/* The sanitizer's allocator also gives an address for no bytes. */
static void *copy_of(const void *bytes, size_t size)
{
    void *copy = malloc(size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */

    require(copy != NULL);
    return memcpy(copy, bytes, size);
}

static void require_within(const void *part, uint64_t size, const char *buffer, size_t room)
{
    const uintptr_t offset = (uintptr_t)part - (uintptr_t)buffer;

    require(!part || (offset <= room && size <= room - offset));
}

/* What the handlers rely on. */
static void check(const struct message *message, const char *buffer, size_t room)
{
    const char *const texts[] = {message->name, message->text, message->other.name};
    const uint64_t data_size = message->opcode == FUSE_BATCH_FORGET
                                   ? message->forget.count * sizeof(struct fuse_forget_one)
                                   : message->size;

    for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
        if (texts[i])
            require_within(texts[i], strlen(texts[i]) + 1, buffer, room);
    require_within(message->data, data_size, buffer, room);
    if (message->opcode == FUSE_LOOKUP)
        require(message->name != NULL);
    if (message->opcode == FUSE_WRITE)
        require(message->data != NULL);
}

static void as_from_device(const uint8_t *data, size_t size, bool has_true_length)
{
    void *bytes = copy_of(data, size);
    struct fuse_in_header *header = bytes;
    struct message message;

    if (has_true_length && size >= sizeof(*header))
        header->len = (uint32_t)size;
    message_decode(&message, bytes, size);
    check(&message, bytes, size);
    free(bytes);
}

/* The header's last byte, which is padding, says where the arguments end. */
static void as_from_ring(const uint8_t *data, size_t size, bool has_true_length)
{
    struct ring_headers *headers = calloc(1, sizeof(*headers));
    const uint8_t *arguments = data + sizeof(headers->in);
    const size_t rest = size - sizeof(headers->in);
    const size_t arguments_size = MIN(arguments[-1] % sizeof(headers->arguments), rest);
    const size_t payload_size = rest - arguments_size;
    char *payload = copy_of(arguments + arguments_size, payload_size);
    struct message message;

    require(headers != NULL);
    memcpy(&headers->in, data, sizeof(headers->in));
    memcpy(headers->arguments, arguments, arguments_size);
    headers->payload_size = has_true_length ? (uint32_t)payload_size : headers->in.uid;
    if (has_true_length) {
        headers->in.len = (uint32_t)size;
        ASAN_POISON_MEMORY_REGION(headers->arguments + arguments_size,
                                  sizeof(headers->arguments) - arguments_size);
    }
    message_decode_ring(&message, headers, payload, payload_size);
    check(&message, payload, payload_size);
    free(payload);
    free(headers);
}

/* A fuzzer seldom guesses a length, so each input is also tried with the true one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    as_from_device(data, size, false);
    as_from_device(data, size, true);
    if (size >= sizeof(struct fuse_in_header)) {
        as_from_ring(data, size, false);
        as_from_ring(data, size, true);
    }
    return 0;
}
