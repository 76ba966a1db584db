#include "fs/backing/data.h"

#include "crypto/bytes.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#define PAGE ((size_t)IO_ALIGNMENT)

/* Elsewhere io_uring hands each transfer to another thread, which takes longer than doing it. */
static bool is_on_block_device(struct request *req, int fd)
{
    struct backing_stat attr;

    return backing_stat(req, fd, "", &attr) == 0 && major(attr.st.st_dev) != 0;
}

int backing_choose_engine(struct request *req, enum io_engine choice, bool direct, int root_fd)
{
    struct backing *backing = req->backing;
    const int refusal = choice == IO_SYNC ? 0 : uring_probe();
    const bool can_gain = direct && is_on_block_device(req, root_fd);

    backing->engine = choice != IO_SYNC && can_gain && !refusal ? &uring_engine : &sync_engine;
    if (choice == IO_AUTO && refusal)
        snprintf(backing->engine_note, sizeof(backing->engine_note),
                 "io=auto fell back to sync: io_uring is unavailable (%s)", strerror(-refusal));
    else if (choice != IO_SYNC && !can_gain)
        snprintf(backing->engine_note, sizeof(backing->engine_note),
                 "io_uring is used only with backing_direct on a block device");
    return choice == IO_URING ? refusal : 0;
}

void backing_file_close(struct request *req, struct backing_file *file)
{
    backing_close(req, file->direct_fd);
    backing_close(req, file->fd);
    *file = NO_BACKING_FILE;
}

/* Ends the interval in which the transfers ran. */
static void account_batch(struct request *req, const struct transfer *batch, size_t count,
                          struct transfer_report report)
{
    for (size_t i = 0; i < count; i++) {
        report.bytes += (uint64_t)MAX(batch[i].result, 0);
        report.written_bytes +=
            batch[i].kind == TRANSFER_WRITE ? (uint64_t)MAX(batch[i].result, 0) : 0;
        report.has_read |= batch[i].kind == TRANSFER_READ && batch[i].result > 0;
        report.has_synced |= batch[i].kind == TRANSFER_FSYNC || batch[i].kind == TRANSFER_FDATASYNC;
    }
    account_transfers(&req->span, &report);
}

void backing_await(struct request *req, const struct transfer *transfer)
{
    account_start(&req->span);
    req->backing->engine->finish(&req->ring, transfer);
    account_batch(req, transfer, 1, (struct transfer_report){0});
}

static void run(struct request *req, int direct_fd, struct transfer *batch, size_t count)
{
    struct delay *delay = &req->backing->delay;
    struct transfer_report report = {0};
    uint64_t entered_ns;

    account_start(&req->span);
    entered_ns = delay->has_device && !account_is_bookkeeping(&req->span) ? monotonic_ns() : 0;
    req->backing->engine->run(&req->ring, batch, count);
    if (entered_ns)
        delay_hold(delay, batch, count, direct_fd, account_is_for_header(&req->span), entered_ns,
                   &report);
    account_batch(req, batch, count, report);
}

static struct transfer read_of(int fd, void *into, size_t length, uint64_t offset)
{
    return (struct transfer){
        .kind = TRANSFER_READ, .fd = fd, .into = into, .length = length, .offset = offset};
}

static ssize_t read_fully(struct request *req, const struct backing_file *file, int fd,
                          uint8_t *into, size_t length, uint64_t offset)
{
    size_t done = 0;

    while (done < length) {
        struct transfer read = read_of(fd, into + done, length - done, offset + done);

        run(req, file->direct_fd, &read, 1);
        if (read.result < 0)
            return read.result;
        done += (size_t)read.result;
        /* O_DIRECT stops inside a page only at the end, and could not go on from there. */
        if (read.result == 0 || (fd == file->direct_fd && done % PAGE))
            break;
    }
    return (ssize_t)done;
}

static int write_fully(struct request *req, const struct backing_file *file, int fd,
                       const uint8_t *from, size_t length, uint64_t offset, size_t *written)
{
    for (*written = 0; *written < length;) {
        struct transfer write = {.kind = TRANSFER_WRITE,
                                 .fd = fd,
                                 .from = from + *written,
                                 .length = length - *written,
                                 .offset = offset + *written};

        run(req, file->direct_fd, &write, 1);
        if (write.result <= 0)
            return write.result ? (int)write.result : -EIO;
        *written += (size_t)write.result;
    }
    return 0;
}

static bool is_aligned(const void *buffer, size_t length, uint64_t offset)
{
    return ((uintptr_t)buffer | length | offset) % PAGE == 0;
}

static ssize_t read_widened(struct request *req, const struct backing_file *file, void *into,
                            size_t length, uint64_t offset)
{
    uint8_t *pages = scratch(req, SCRATCH_ALIGNED);
    size_t lead = offset % PAGE;
    struct account_scope widening;
    ssize_t got;

    if (!pages)
        return -ENOMEM;
    got =
        read_fully(req, file, file->direct_fd, pages, roundup(lead + length, PAGE), offset - lead);
    if (got <= (ssize_t)lead)
        return MIN(got, 0);
    length = MIN(length, (size_t)got - lead);
    widening = account_enter(&req->span, FOR_PAGE_REST);
    memcpy(into, pages + lead, length);
    account_leave(&req->span, widening);
    return (ssize_t)length;
}

ssize_t backing_read(struct request *req, const struct backing_file *file, void *into,
                     size_t length, uint64_t offset)
{
    if (file->direct_fd < 0)
        return read_fully(req, file, file->fd, into, length, offset);
    if (is_aligned(into, length, offset))
        return read_fully(req, file, file->direct_fd, into, length, offset);
    return read_widened(req, file, into, length, offset);
}

/*
 * Writes a piece of the file's unfinished last page. O_DIRECT would have to write the whole page
 * and cut the file back, and a crash between the two would leave it too long.
 */
static int write_last_piece(struct request *req, const struct backing_file *file,
                            const uint8_t *from, size_t length, uint64_t offset, uint64_t file_size,
                            size_t *written)
{
    int err;

    if (file_size <= offset && is_all_zero(from, length)) {
        err = backing_fallocate(req, file->fd, 0, offset, length);
        *written = err ? 0 : length;
        if (err != -EOPNOTSUPP)
            return err;
    }
    err = write_fully(req, file, file->fd, from, length, offset, written);
    return err ? err : backing_evict(req, file->fd, offset - offset % PAGE, PAGE);
}

/* Fills the first and the last of `size` bytes of pages from the file, as far as asked. */
static int read_edges(struct request *req, const struct backing_file *file, uint8_t *pages,
                      size_t size, uint64_t start, bool first, bool last)
{
    struct transfer edges[2];
    size_t count = 0;

    if (first && last && size == 2 * PAGE) {
        edges[count++] = read_of(file->direct_fd, pages, size, start);
    } else {
        if (first)
            edges[count++] = read_of(file->direct_fd, pages, PAGE, start);
        if (last && !(first && size == PAGE))
            edges[count++] =
                read_of(file->direct_fd, pages + size - PAGE, PAGE, start + size - PAGE);
    }
    if (count)
        run(req, file->direct_fd, edges, count);
    for (size_t i = 0; i < count; i++) {
        if (edges[i].result < 0)
            return (int)edges[i].result;
        memset((uint8_t *)edges[i].into + edges[i].result, 0,
               edges[i].length - (size_t)edges[i].result);
    }
    return 0;
}

static int write_widened(struct request *req, const struct backing_file *file, const uint8_t *from,
                         size_t length, uint64_t offset, size_t *written)
{
    uint8_t *pages = scratch(req, SCRATCH_ALIGNED);
    size_t lead = offset % PAGE;
    size_t size = roundup(lead + length, PAGE);
    size_t done = 0;
    struct account_scope widening;
    int err;

    if (!pages)
        return -ENOMEM;
    widening = account_enter(&req->span, FOR_PAGE_REST);
    err = read_edges(req, file, pages, size, offset - lead, lead != 0, lead + length != size);
    if (!err)
        memcpy(pages + lead, from, length);
    account_leave(&req->span, widening);
    if (!err)
        err = write_fully(req, file, file->direct_fd, pages, size, offset - lead, &done);
    *written = done > lead ? MIN(done - lead, length) : 0;
    return err;
}

static int write_direct(struct request *req, const struct backing_file *file, const uint8_t *from,
                        size_t length, uint64_t offset, size_t *written)
{
    size_t piece = MIN((offset + length) % PAGE, length);
    struct backing_stat attr = {0};
    size_t piece_written = 0;
    struct account_scope widening;
    int err = 0;

    if (piece) {
        widening = account_enter(&req->span, FOR_PAGE_REST);
        err = backing_stat(req, file->fd, "", &attr);
        account_leave(&req->span, widening);
    }
    *written = 0;
    if (err)
        return err;
    if ((uint64_t)attr.st.st_size >= roundup(offset + length, PAGE))
        piece = 0;
    length -= piece;

    if (is_aligned(from, length, offset))
        err = write_fully(req, file, file->direct_fd, from, length, offset, written);
    else if (length)
        err = write_widened(req, file, from, length, offset, written);
    if (!err && piece) {
        widening = account_enter(&req->span, FOR_PAGE_REST);
        err = write_last_piece(req, file, from + length, piece, offset + length,
                               (uint64_t)attr.st.st_size, &piece_written);
        account_leave(&req->span, widening);
    }
    *written += piece_written;
    return err;
}

int backing_write(struct request *req, const struct backing_file *file, const void *from,
                  size_t length, uint64_t offset, size_t *written)
{
    size_t ignored;

    if (!written)
        written = &ignored;
    if (file->direct_fd < 0)
        return write_fully(req, file, file->fd, from, length, offset, written);
    return write_direct(req, file, from, length, offset, written);
}

int backing_zero(struct request *req, const struct backing_file *file, uint64_t offset,
                 uint64_t length)
{
    static const uint8_t zeros[16 * PAGE];
    int err = backing_fallocate(req, file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                                length);

    if (err != -EOPNOTSUPP)
        return err;
    err = 0;
    for (uint64_t done = 0; !err && done < length; done += sizeof(zeros))
        err =
            backing_write(req, file, zeros, MIN(length - done, sizeof(zeros)), offset + done, NULL);
    return err;
}

int backing_sync(struct request *req, int open_fd, bool data_only)
{
    struct transfer sync = {.kind = data_only ? TRANSFER_FDATASYNC : TRANSFER_FSYNC, .fd = open_fd};

    run(req, -1, &sync, 1);
    return (int)sync.result;
}

int backing_sync_inode(struct request *req, int fd)
{
    const int open_fd = backing_reopen(req, fd, O_RDONLY);
    const int err = open_fd < 0 ? open_fd : backing_sync(req, open_fd, false);

    backing_close(req, open_fd);
    return err;
}
