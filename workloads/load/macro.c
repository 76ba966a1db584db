/* Mixes that resemble applications. docs/files.md says what each does and counts. */
#include "workloads/load/worker.h"

#include <sys/stat.h>

#define READS_PER_COMMIT 4
#define LOG_BYTES        (16 * MIB) /* a log begins anew after this */
#define APPEND_BYTES     (16 * KIB)

enum {
    TABLE_FILE,
    LOG_FILE
};

/* Threads take arrivals in turn. If each began its cycle alike, all would commit at once. */
static uint64_t place_in_cycle(const struct worker *worker, uint64_t number, uint64_t length)
{
    return (number + (has_arrivals(&worker->job->parameters) ? worker->index : 0)) % length;
}

/* `context` has the descriptors of the two files. */
static int64_t database_step(struct worker *worker, void *context, uint64_t number)
{
    const int *fds = context;
    const uint64_t page = worker->block,
                   turn = place_in_cycle(worker, number, READS_PER_COMMIT + 2);
    const uint64_t offset = worker_pick(worker, worker->blocks) * page;
    const uint64_t log_offset = number / (READS_PER_COMMIT + 2) * PATTERN_PAGE % LOG_BYTES;
    int64_t result;

    if (turn < READS_PER_COMMIT)
        return worker_read(worker, fds[TABLE_FILE], TABLE_FILE, offset, page);
    if (turn == READS_PER_COMMIT)
        return worker_write(worker, fds[TABLE_FILE], TABLE_FILE, offset, page);
    result = worker_write(worker, fds[LOG_FILE], LOG_FILE, log_offset, PATTERN_PAGE);
    return result < 0 || fdatasync(fds[LOG_FILE]) == 0 ? result : -errno;
}

static int run_database(struct worker *worker)
{
    int fds[] = {[TABLE_FILE] = worker_open(worker, TABLE_FILE, O_RDWR),
                 [LOG_FILE] = worker_open(worker, LOG_FILE, O_WRONLY | O_CREAT | O_TRUNC)};
    int err = MIN(fds[TABLE_FILE], fds[LOG_FILE]);

    if (err >= 0)
        err = worker_repeat(worker, database_step, fds, UINT64_MAX);
    return close_after(fds[LOG_FILE], close_after(fds[TABLE_FILE], err));
}

/* A server repeats a list of these, on a set of files whose mean size is its block size. */
enum server_operation {
    REPLACE,
    REPLACE_AND_SYNC,
    APPEND,
    APPEND_AND_SYNC,
    READ,
    STAT,
    ADD_TO_LOG,
};

enum server_style {
    FILES,
    MAIL,
    WEB,
};

static const struct server {
    size_t count;
    enum server_operation operations[11];
} servers[] = {
    [FILES] = {4, {REPLACE, APPEND, READ, STAT}},
    [MAIL] = {4, {REPLACE_AND_SYNC, READ, APPEND_AND_SYNC, READ}},
    [WEB] = {11, {READ, READ, READ, READ, READ, READ, READ, READ, READ, READ, ADD_TO_LOG}},
};

static unsigned file_count(const struct worker *worker)
{
    return (unsigned)MIN(worker->blocks, 1000000U);
}

static uint64_t any_size(struct worker *worker)
{
    return (1 + worker_pick(worker, 2 * worker->block / PATTERN_PAGE - 1)) * PATTERN_PAGE;
}

/* The file after the last is the log. */
static int prepare_server(struct worker *worker)
{
    int err = worker_make_file(worker, file_count(worker), 0, false);

    for (unsigned file = 0; !err && file < file_count(worker); file++)
        err = worker_make_file(worker, file, any_size(worker), false);
    return err;
}

/* Reads the whole file, or appends to it. Returns how many bytes, or a negative errno. */
static int64_t use_file(struct worker *worker, unsigned file, bool appends, bool syncs)
{
    const int fd = worker_open(worker, file, appends ? O_WRONLY : O_RDONLY);
    struct stat attr = {0};
    int64_t result = fd < 0 ? fd : errno_unless(fstat(fd, &attr) == 0);

    if (result == 0 && appends)
        result = worker_write(worker, fd, file, (uint64_t)attr.st_size, APPEND_BYTES);
    else if (result == 0)
        result = worker_read(worker, fd, file, 0, (uint64_t)attr.st_size);
    if (result >= 0 && syncs && fsync(fd) != 0)
        result = -errno;
    if (fd >= 0)
        close(fd);
    return result;
}

static int64_t replace_file(struct worker *worker, unsigned file, uint64_t size, bool syncs)
{
    int err = errno_unless(unlinkat(worker->dir_fd, worker_file_name(worker, file).text, 0) == 0);

    if (!err)
        err = worker_make_file(worker, file, size, syncs);
    return err ? err : (int64_t)size;
}

static int64_t server_step(struct worker *worker, void *context, uint64_t number)
{
    const struct server *server = &servers[worker->job->workload->style];
    const enum server_operation operation =
        server->operations[place_in_cycle(worker, number, server->count)];
    const unsigned file = (unsigned)worker_pick(worker, file_count(worker));
    const uint64_t size = any_size(worker);
    struct stat attr;

    switch (operation) {
    case REPLACE:
    case REPLACE_AND_SYNC:
        return replace_file(worker, file, size, operation == REPLACE_AND_SYNC);
    case APPEND:
    case APPEND_AND_SYNC:
        return use_file(worker, file, true, operation == APPEND_AND_SYNC);
    case READ:
        return use_file(worker, file, false, false);
    case ADD_TO_LOG:
        if ((number / server->count + 1) % (LOG_BYTES / APPEND_BYTES) == 0)
            return replace_file(worker, file_count(worker), APPEND_BYTES, false);
        return use_file(worker, file_count(worker), true, false);
    default:
        return errno_unless(
            fstatat(worker->dir_fd, worker_file_name(worker, file).text, &attr, 0) == 0);
    }
}

static int run_server(struct worker *worker)
{
    return worker_repeat(worker, server_step, NULL, UINT64_MAX);
}

/* The style of a copy that ends with a flush. */
#define FLUSHES 1

static int64_t copy_step(struct worker *worker, void *fd, uint64_t number)
{
    return worker_write(worker, *(int *)fd, 0, number * worker->block, worker->block);
}

static int run_copy(struct worker *worker)
{
    int fd = worker_open(worker, 0, O_WRONLY | O_CREAT);
    int err = fd < 0 ? fd : worker_repeat(worker, copy_step, &fd, worker->blocks);

    if (!err && worker->job->workload->style == FLUSHES)
        err = errno_unless(fsync(fd) == 0);
    return close_after(fd, err);
}

#define SERVING (USES_BLOCK | USES_THREADS | USES_SIZE | USES_RATE)
#define COPYING (USES_BLOCK | USES_SIZE)

const struct workload macro_workloads[] = {
    {"database", "ops/s", SERVING, 8 * KIB, .has_one_file = true, .prepare = worker_make_one_file,
     run_database, .log_bytes = LOG_BYTES},
    {"fileserver", "ops/s", SERVING, 128 * KIB, 64 * MIB, .prepare = prepare_server, run_server,
     FILES},
    {"mailserver", "ops/s", SERVING, 16 * KIB, 16 * MIB, .prepare = prepare_server, run_server,
     MAIL},
    {"webserver", "ops/s", SERVING, 16 * KIB, 16 * MIB, .prepare = prepare_server, run_server, WEB,
     .log_bytes = LOG_BYTES},
    {"dd", "MB/s", COPYING, MIB, 128 * MIB, FLUSH_UNTIMED, .has_fixed_work = true,
     .uses_up_files = true, .needs_cache = true, .companion = "dd-fsync", .run = run_copy},
    {"dd-fsync", "MB/s", COPYING, MIB, 128 * MIB, FLUSH_OWN, .has_fixed_work = true,
     .uses_up_files = true, .needs_cache = true, .run = run_copy, .style = FLUSHES},
    {0},
};
