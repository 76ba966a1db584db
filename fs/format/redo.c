#include "fs/format/redo.h"

#include "crypto/bytes.h"
#include "fs/backing/tree.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define REDO_DIR     "redo"
#define NAME_BYTES   8
#define STRIDE       MAX_STORED_BLOCK
#define SECTOR_BYTES 512

struct stored_record {
    uint8_t magic[8];
    struct id file;
    uint8_t first_block[8];
    uint8_t length[8];
    uint8_t replacing[8];
};

static_assert(sizeof(struct stored_record) == 48, "the record has no padding");

static const uint8_t magic[8] = "MFSREDO1";

/* One file in REDO_DIR. */
struct redo_record {
    LIST_ENTRY(redo_record) link;
    char name[HEX_SIZE(NAME_BYTES)];
    struct id file;
};

void redo_init(struct redo *redo, struct source *source)
{
    *redo = (struct redo){.source = source, .dir_fd = -1};
    pthread_mutex_init(&redo->lock, NULL);
}

static void free_records(struct request *req, const struct redo *redo, struct redo_records *records,
                         bool remove)
{
    struct redo_record *next = LIST_FIRST(records);

    while (next) {
        struct redo_record *record = next;

        next = LIST_NEXT(record, link);
        if (remove)
            backing_unlink(req, redo->dir_fd, record->name, 0);
        free(record);
    }
    LIST_INIT(records);
}

void redo_destroy(struct request *req, struct redo *redo)
{
    free_records(req, redo, &redo->leftovers, false);
    backing_close(req, redo->dir_fd);
    pthread_mutex_destroy(&redo->lock);
}

/* Needs redo->lock. */
static struct redo_record *find(const struct redo_records *records, const struct id *file)
{
    struct redo_record *record = LIST_FIRST(records);

    while (record && memcmp(&record->file, file, sizeof(*file)) != 0)
        record = LIST_NEXT(record, link);
    return record;
}

/* Moves the records of one file to another list. */
static void move_records(struct redo *redo, struct redo_records *from, struct redo_records *to,
                         const struct id *file)
{
    struct redo_record *record;

    pthread_mutex_lock(&redo->lock);
    while ((record = find(from, file))) {
        LIST_REMOVE(record, link);
        LIST_INSERT_HEAD(to, record, link);
    }
    pthread_mutex_unlock(&redo->lock);
}

/* Returns how many of the first `size` bytes the record has. */
static ssize_t read_record(struct request *req, int dir_fd, const char *name, void *into,
                           size_t size)
{
    const struct account_scope scope = account_enter(&req->span, FOR_STATE);
    struct backing_file file =
        buffered_file(backing_open(req, dir_fd, name, O_RDONLY | O_NONBLOCK, 0));
    ssize_t got = file.fd < 0 ? file.fd : backing_read(req, &file, into, size, 0);

    backing_file_close(req, &file);
    account_leave(&req->span, scope);
    return got;
}

static int load_leftover(struct request *req, void *context, int dir_fd, const char *name)
{
    struct redo *redo = context;
    struct stored_record header;
    struct redo_record *record;
    ssize_t got;

    if (strlen(name) != sizeof(record->name) - 1)
        return 0;
    got = read_record(req, dir_fd, name, &header, sizeof(header));
    if (got < 0)
        return (int)got;
    if (got != sizeof(header) || memcmp(header.magic, magic, sizeof(magic)) != 0)
        return backing_unlink(req, dir_fd, name, 0);

    record = calloc(1, sizeof(*record));
    if (!record)
        return -ENOMEM;
    memcpy(record->name, name, sizeof(record->name));
    record->file = header.file;
    LIST_INSERT_HEAD(&redo->leftovers, record, link);
    redo->has_leftovers = true;
    return 0;
}

int redo_load(struct request *req, struct redo *redo)
{
    redo->dir_fd = tree_open_private_dir(req, redo->source->state_fd, REDO_DIR, false);
    if (redo->dir_fd < 0)
        return redo->dir_fd == -ENOENT ? 0 : redo->dir_fd;
    return tree_each_name(req, redo->dir_fd, load_leftover, redo);
}

bool redo_is_needed(struct redo *redo, const struct id *file)
{
    bool needed;

    if (!redo->has_leftovers)
        return false;
    pthread_mutex_lock(&redo->lock);
    needed = find(&redo->leftovers, file) != NULL;
    pthread_mutex_unlock(&redo->lock);
    return needed;
}

static bool is_authentic(struct request *req, const struct content *content, uint64_t block,
                         const uint8_t *stored, size_t length)
{
    const size_t overhead = STRIDE - BLOCK_BYTES;
    uint8_t decoded[BLOCK_BYTES];

    return length > overhead && layout_decode(&req->ciphers, content, block, stored,
                                              length - overhead, decoded) != -EBADMSG;
}

/*
 * Completes one block, and returns 1, if this very write tore it. Writes go front to back, so a
 * torn block begins with the write's nonce; a stale record cannot bring old data back.
 */
static int complete_block(struct request *req, const struct content *content, uint64_t block,
                          const uint8_t *wanted, size_t length)
{
    uint64_t offset = layout_block_offset(content->format, block);
    size_t certain = MIN((size_t)GCM_NONCE_BYTES, SECTOR_BYTES - offset % SECTOR_BYTES);
    uint8_t found[STRIDE];
    ssize_t got = backing_read(req, content->file, found, sizeof(found), offset);
    int err;

    if (got < (ssize_t)certain)
        return got < 0 ? (int)got : 0;
    if (!is_authentic(req, content, block, wanted, length) || memcmp(found, wanted, certain) != 0 ||
        is_authentic(req, content, block, found, (size_t)got))
        return 0;
    err = backing_write(req, content->file, wanted, length, offset, NULL);
    if (!err && length < (size_t)got)
        err = backing_truncate(req, content->file->fd, offset + length);
    return err ? err : 1;
}

/* Cuts off a new last block, and returns 1, if the write stopped inside it. It held no old data. */
static int drop_cut_block(struct request *req, const struct content *content, uint64_t new_from,
                          uint64_t new_to)
{
    struct backing_stat attr;
    uint8_t found[STRIDE];
    uint64_t size, block, offset;
    ssize_t got;
    int err = backing_stat(req, content->file->fd, "", &attr);

    if (err)
        return err;
    size = (uint64_t)attr.st.st_size;
    if (size <= new_from || size >= new_to || size % SECTOR_BYTES)
        return 0;
    block = layout_block_at(content->format, size - 1);
    offset = layout_block_offset(content->format, block);
    got = backing_read(req, content->file, found, sizeof(found), offset);
    if (got < 0 || is_authentic(req, content, block, found, (size_t)got))
        return got < 0 ? (int)got : 0;
    err = backing_truncate(req, content->file->fd, offset);
    return err ? err : 1;
}

/* Every record completes its blocks before any decides that a last block is beyond saving. */
enum phase {
    PHASE_COMPLETE,
    PHASE_DROP,
};

static int replay_record(struct request *req, const struct redo *redo,
                         const struct content *content, const struct redo_record *record,
                         enum phase phase)
{
    uint8_t *buffer = scratch(req, SCRATCH_STORED);
    ssize_t got =
        buffer ? read_record(req, redo->dir_fd, record->name, buffer, SCRATCH_BYTES) : -ENOMEM;
    struct stored_record header;
    uint64_t first, length, replacing, offset;
    int mended = 0, result;

    if (got < (ssize_t)sizeof(header))
        return got < 0 ? (int)got : 0;
    memcpy(&header, buffer, sizeof(header));
    first = get_le(header.first_block, 8);
    length = get_le(header.length, 8);
    replacing = get_le(header.replacing, 8);
    if (first > MAX_FILE_SIZE / BLOCK_BYTES || length > SCRATCH_BYTES || replacing > length ||
        replacing > (size_t)got - sizeof(header))
        return 0;

    offset = layout_block_offset(content->format, first);
    if (phase == PHASE_DROP)
        return drop_cut_block(req, content, offset + replacing, offset + length);
    for (size_t at = 0; at < replacing; at += STRIDE) {
        result = complete_block(req, content, first + at / STRIDE, buffer + sizeof(header) + at,
                                MIN((size_t)STRIDE, replacing - at));
        if (result < 0)
            return result;
        mended += result;
    }
    return mended;
}

static int replay_records(struct request *req, const struct redo *redo,
                          const struct content *content, const struct redo_records *records)
{
    int mended = 0, err;

    for (enum phase phase = PHASE_COMPLETE; phase <= PHASE_DROP; phase++) {
        for (const struct redo_record *record = LIST_FIRST(records); record;
             record = LIST_NEXT(record, link)) {
            int result = replay_record(req, redo, content, record, phase);

            if (result < 0)
                return result;
            mended += result;
        }
    }
    err = backing_sync(req, content->file->fd, true);
    return err ? err : mended;
}

int redo_replay(struct request *req, struct redo *redo, const struct content *content)
{
    struct redo_records own = LIST_HEAD_INITIALIZER(own);
    int result;

    move_records(redo, &redo->leftovers, &own, &content->id);
    result = replay_records(req, redo, content, &own);
    if (result < 0)
        move_records(redo, &own, &redo->leftovers, &content->id);
    free_records(req, redo, &own, true);
    return result;
}

void redo_drop_leftovers(struct request *req, struct redo *redo)
{
    free_records(req, redo, &redo->leftovers, true);
}
