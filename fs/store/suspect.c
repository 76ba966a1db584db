#include "fs/store/suspect.h"

#include "crypto/bytes.h"
#include "fs/backing/tree.h"
#include "fs/store/directory.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

/* A file that begins with more stored zeros is left at that: it is slow to read and to convert. */
#define MAX_BLANK_BYTES ((uint64_t)16 << 20)

#define SAMPLE_BYTES ((size_t)256)

/*
 * Ciphertext begins right behind the header or on a page. Judges the first of those places, from
 * `from` on, at which `data` has more than zeros. SUSPECT_BLANK if there is none.
 */
static enum suspicion judge_first_data(const uint8_t *data, size_t size, size_t from)
{
    for (size_t at = from, end; at < size; at = end) {
        end = MIN(at - at % BLOCK_BYTES + BLOCK_BYTES, size);
        if (!is_all_zero(data + at, end - at))
            return looks_random(data + at, MIN(end - at, SAMPLE_BYTES)) ? SUSPECT_HEADERLESS
                                                                        : SUSPECT_NOTHING;
    }
    return SUSPECT_BLANK;
}

struct search {
    enum suspicion found;
    uint64_t zeros;
};

static int search_piece(void *context, const struct piece *piece)
{
    struct search *search = context;

    if (!piece->data)
        return piece->error;
    search->found = judge_first_data(piece->data, piece->length, 0);
    search->zeros += piece->length;
    if (search->found == SUSPECT_BLANK && search->zeros > MAX_BLANK_BYTES)
        search->found = SUSPECT_NOTHING;
    return search->found != SUSPECT_BLANK;
}

/* Erased flash reads as ones. Returns whether the file begins with a header's worth of those. */
static bool take_ones_for_zeros(uint8_t *start, size_t size)
{
    size_t ones = 0;

    while (ones < size && start[ones] == UINT8_MAX)
        ones++;
    if (ones >= HEADER_BYTES)
        memset(start, 0, ones);
    return ones >= HEADER_BYTES;
}

/* For a file whose first `size` bytes are `start`. */
static int judge_without_header(struct request *req, struct file *file, uint8_t *start, size_t size,
                                uint64_t length)
{
    const bool has_ones = take_ones_for_zeros(start, size);
    struct search search = {.found = judge_first_data(start, size, HEADER_BYTES)};
    int err = 0;

    if (content_resembles_a_format(start, length))
        return SUSPECT_HEADERLESS;
    /* Noise that just goes on is what a compressed file looks like. */
    if (!is_all_zero(start, HEADER_BYTES))
        return search.found == SUSPECT_HEADERLESS && looks_random(start, HEADER_BYTES) &&
                       is_all_zero(start + HEADER_BYTES, BLOCK_BYTES - HEADER_BYTES)
                   ? SUSPECT_HEADERLESS
                   : SUSPECT_NOTHING;
    if (search.found == SUSPECT_BLANK && has_ones)
        return SUSPECT_NOTHING;
    if (search.found == SUSPECT_BLANK && length > size)
        err = file_scan(req, file, false, search_piece, &search);
    return err < 0 ? err : (int)search.found;
}

int suspect_file(struct request *req, struct file *file, struct id *other_source)
{
    uint8_t start[2 * BLOCK_BYTES] = {0};
    struct backing_stat attr;
    struct id named;
    ssize_t size = file_stat(req, file, &attr);

    if (size || attr.st.st_size == 0)
        return size ? (int)size : SUSPECT_BLANK;
    file_expect_reads(req, file, false);
    size = file_read(req, file, start, sizeof(start), 0);
    /* Only a source without keys opens a file for writing alone, and it never had a header. */
    if (size < 0)
        return size == -EBADF ? SUSPECT_NOTHING : (int)size;
    if (header_names_source(start, (size_t)MIN(size, HEADER_BYTES),
                            other_source ? other_source : &named))
        return file_format(file)->is_bare ? SUSPECT_FOREIGN : SUSPECT_NOTHING;
    if (header_is_stub(start, (size_t)size, &file->store->source.id))
        return SUSPECT_STUB;
    return judge_without_header(req, file, start, (size_t)size, (uint64_t)attr.st.st_size);
}

struct key_search {
    const struct source *source;
    char *path;
};

static bool has_own_keys(struct request *req, const struct source *source, int dir_fd)
{
    char path[NAME_MAX + sizeof("/" KEYSTORE_NAME)];
    int fd;

    snprintf(path, sizeof(path), "%s/" KEYSTORE_NAME, source->control_name);
    fd = tree_open_path(req, dir_fd, path);
    backing_close(req, fd);
    return fd >= 0;
}

/*
 * Stops the walk with -ENOKEY. The files of another source that lies in this one have their
 * keys.
 */
static int look_for_header(struct request *req, void *context, const struct walk_entry *entry)
{
    const struct key_search *search = context;
    struct backing_file file;
    uint8_t head[HEADER_BYTES];
    struct id other_source;
    bool is_encrypted;

    if (!entry->error && S_ISDIR(entry->st.st_mode) && has_own_keys(req, search->source, entry->fd))
        return WALK_SKIP;
    if (entry->error || !S_ISREG(entry->st.st_mode) || entry->st.st_size < HEADER_BYTES)
        return 0;
    file = buffered_file(backing_reopen_as_is(req, entry->fd));
    is_encrypted = file.fd >= 0 &&
                   backing_read(req, &file, head, sizeof(head), 0) == HEADER_BYTES &&
                   header_names_source(head, sizeof(head), &other_source);
    backing_file_close(req, &file);
    if (!is_encrypted || policy_read(req, search->source, entry->fd) == POLICY_PLAIN)
        return 0;
    snprintf(search->path, PATH_MAX, "%s", entry->path);
    return -ENOKEY;
}

int suspect_lost_keys(struct request *req, const struct source *source, char path[PATH_MAX])
{
    struct key_search search = {.source = source};
    int err;

    search.path = path;
    err = tree_walk(req, source->root_fd, "", look_for_header, &search);
    return err == -ENOKEY ? 1 : err;
}
