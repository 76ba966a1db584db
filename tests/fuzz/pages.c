/*
 * The input is a length for a real backing file of version 2, and changes to its bytes. Whatever it
 * becomes, GCM must read as the content, as holes or as damage, and the file must stay usable.
 */
#include "crypto/bytes.h"
#include "fs/format/content.h"
#include "fs/format/layout.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* A little more than one of GCM's groups. */
#define CONTENT_BYTES ((size_t)140000)
#define FILLING       0x5a
#define GROWTH        9000

static struct keyring keyring = {.count = 1, .masters = {{{42}}}};
static struct source source = {
    .keyed = true, .id = {{1, 2, 3, 4, 5, 6, 7, 8, 9}}, .keyring = &keyring};
static struct backing backing = BACKING_INITIALIZER;
static struct request request = {.backing = &backing};

/* Each change takes 4 bytes: a place behind the header, and a byte or 0 to zero its whole page. */
static void damage(int fd, const uint8_t *data, size_t size)
{
    static const uint8_t zeros[BLOCK_BYTES];

    for (size_t i = 0; i + 4 <= size; i += 4) {
        const size_t at = get_le(data + i, 3) % (CONTENT_BYTES + 4 * BLOCK_BYTES);
        const size_t from = MAX(data[i + 3] ? at : at - at % BLOCK_BYTES, (size_t)HEADER_BYTES);

        require(pwrite(fd, data[i + 3] ? &data[i + 3] : zeros,
                       data[i + 3] ? 1 : BLOCK_BYTES - from % BLOCK_BYTES, (off_t)from) > 0);
    }
}

static int check_piece(void *context, const struct piece *piece)
{
    const struct content *content = context;

    require(piece->error == 0 || piece->error == -EBADMSG ||
            (piece->error == -ENODATA && piece->length == 0));
    require(piece->offset + piece->length <= content->size);
    for (size_t i = 0; piece->data && content->format->is_authenticated && i < piece->length; i++)
        require(piece->data[i] == 0 ||
                (piece->data[i] == FILLING && piece->offset + i < CONTENT_BYTES));
    return 0;
}

/* What the file gains reads as zeros, unless its last page is damaged. */
static void grow(struct content *content)
{
    const struct format *format = content->format;
    const uint64_t size = content->size;
    uint8_t gained[GROWTH];
    ssize_t got;

    require(format->resize(&request, content, size + GROWTH) == 0);
    got = format->read(&request, content, gained, GROWTH, size);
    require(got == GROWTH ? is_all_zero(gained, GROWTH)
                          : format->read(&request, content, gained, 1, size - 1) == -EBADMSG);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t filling[CONTENT_BYTES];
    struct backing_file file = buffered_file(size < 4 ? -1 : memfd_create("pages", MFD_CLOEXEC));
    struct content content;
    struct head head;

    if (file.fd < 0)
        return 0;
    require(content_create(&request, &content, &source, &file,
                           data[0] % 4 ? &gcm_format : &xts_format) == 0);
    memset(filling, FILLING, sizeof(filling));
    require(content.format->write(&request, &content, filling, CONTENT_BYTES, 0) > 0);
    content_release(&content);
    damage(file.fd, data + 4, size - 4);
    require(ftruncate(file.fd, (off_t)(HEADER_BYTES + get_le(data + 1, 3) % (2 * CONTENT_BYTES))) ==
            0);

    require(head_read(&request, &head, &source, file.fd) == 0);
    if (content_attach(&request, &content, &source, &file, &head) == 0) {
        require(content.format->check(&request, &content, check_piece, &content) == 0);
        grow(&content);
    }
    content_release(&content);
    backing_file_close(&request, &file);
    return 0;
}
