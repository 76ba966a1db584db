#include "fs/format/content.h"

#include "crypto/secret.h"
#include "fs/backing/owner.h"
#include "fs/format/seal.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

/* Such a file is shown with its stored size. */
static uint64_t unknown_size(const struct format *format, uint64_t size)
{
    return size;
}

static const struct format converting = {.name = "converting", .content_size = unknown_size};
static const struct format damaged = {.name = "damaged", .content_size = unknown_size};

static const struct format *const formats[] = {
    [HEADER_NONE] = &plain_format,     [HEADER_GCM] = &gcm_format,
    [HEADER_XTS] = &xts_format,        [HEADER_VERBATIM] = &verbatim_format,
    [HEADER_GCM_V1] = &gcm_v1_format,  [HEADER_XTS_V1] = &xts_v1_format,
    [HEADER_CONVERTING] = &converting, [HEADER_DAMAGED] = &damaged,
};

const struct format *head_format(const struct head *head)
{
    return formats[head->header.kind];
}

bool content_resembles_a_format(const uint8_t start[2 * BLOCK_BYTES], uint64_t length)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->resembles && formats[i]->resembles(start, length))
            return true;
    return false;
}

const struct format *format_of_cipher(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (format_is_encrypted(formats[i]) && !format_is_outdated(formats[i]) &&
            strcmp(formats[i]->name, name) == 0)
            return formats[i];
    return NULL;
}

/* `size` is the result of reading the bytes. */
static int parse_head(struct head *head, const struct source *source, ssize_t size)
{
    if (size < 0)
        return (int)size;
    head->header = source->keyed ? header_parse(head->bytes, (size_t)size, &source->id)
                                 : (struct header){.kind = HEADER_NONE};
    return 0;
}

int head_read(struct request *req, struct head *head, const struct source *source, int open_fd)
{
    const struct backing_file file = buffered_file(open_fd);

    *head = (struct head){0};
    return parse_head(head, source,
                      source->keyed ? backing_read(req, &file, head->bytes, HEADER_BYTES, 0) : 0);
}

static_assert(HEADER_BYTES <= OWNER_LOOK_BYTES, "one look yields a header");

int head_look(struct request *req, struct head *head, const struct source *source, int fd)
{
    int open_fd = backing_reopen_as_is(req, fd);
    int err;

    if (open_fd == -EACCES) {
        *head = (struct head){0};
        err = parse_head(head, source,
                         backing_look_as_owner(req, fd, NULL, head->bytes, HEADER_BYTES));
        if (err != -EACCES)
            return err;
        open_fd = backing_reopen(req, fd, O_RDONLY | O_NOATIME);
    }
    err = open_fd < 0 ? open_fd : head_read(req, head, source, open_fd);
    backing_close(req, open_fd);
    return err;
}

/* A crash during its first write can leave a paged file with one page, and no tail. */
static bool is_length_of_empty_file(const struct format *format, uint64_t length)
{
    return length == format->stored_size(format, 0) ||
           (format->layout && format->layout->is_paged && length % BLOCK_BYTES == 0);
}

int content_attach(struct request *req, struct content *content, const struct source *source,
                   const struct backing_file *file, const struct head *head)
{
    const struct format *format = head_format(head);
    struct backing_stat attr;
    int err;

    *content = (struct content){.format = format, .file = file, .id = head->header.file};
    if (format->is_bare)
        return 0;
    err = format->read ? backing_stat(req, file->fd, "", &attr) : -EBADMSG;
    if (err)
        return err;
    content->size = format->content_size(format, (uint64_t)attr.st.st_size);
    if (content->size == 0 && !is_length_of_empty_file(format, (uint64_t)attr.st.st_size))
        return -EBADMSG;
    memcpy(content->header, head->bytes, HEADER_BYTES);
    return content_unlock(req, content, source);
}

int content_unlock(struct request *req, struct content *content, const struct source *source)
{
    int age;

    if (!content_is_locked(content) || !source->keyring)
        return content_is_locked(content) ? -ENOKEY : 0;
    account_start(&req->span);
    age = keyring_unlock_header(source->keyring, content->header, &content->key);
    account_cipher(&req->span, content->format->cipher, 0);
    return age < 0 ? age : 0;
}

bool header_needs_old_key(const uint8_t bytes[HEADER_BYTES], const struct source *source)
{
    for (size_t age = 1; source_has_old_keys(source) && age < source->keyring->count; age++) {
        if (header_may_have_key(bytes, &source->id, &source->keyring->masters[age]))
            return true;
    }
    return false;
}

int content_create(struct request *req, struct content *content, const struct source *source,
                   const struct backing_file *file, const struct format *format)
{
    struct header header = {.kind = format->kind};
    uint8_t stored[BLOCK_BYTES] = {0};
    int err;

    *content = (struct content){.format = format, .file = file};
    if (format->is_bare)
        return 0;
    if (format_is_encrypted(format) && !source->keyring)
        return -ENOKEY;
    account_start(&req->span);
    err = random_bytes(&header.file, ID_BYTES);
    if (!err)
        err = header_build(stored, &header, &source->id,
                           source->keyring ? source->keyring->masters : NULL, &content->key);
    account_cipher(&req->span, format->cipher, 0);
    content->id = header.file;
    content->is_end_clear = true;
    memcpy(content->header, stored, HEADER_BYTES);
    return err ? err : backing_write(req, file, stored, format->stored_size(format, 0), 0, NULL);
}

bool content_shares_header_page(const struct content *content)
{
    const struct format *format = content->format;

    return format->layout && content->size && layout_block_offset(format, 0) < BLOCK_BYTES;
}

void content_release(struct content *content)
{
    forget_last_page(content);
    recent_pages_release(&content->recent);
    file_key_free(content->key);
    content->key = NULL;
}
