/* Mixes that resemble applications. docs/experiments.md says what each does and counts. */
#include "workloads/load/worker.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

#define READS_PER_COMMIT 4
#define LOG_BYTES        (16 * MIB) /* a log is reused from the start after this */
#define APPEND_BYTES     (16 * KIB)

enum {
    TABLE_FILE,
    LOG_FILE
};

static int prepare_database(struct worker *worker)
{
    int err = worker_make_file(worker, TABLE_FILE, worker_share(worker), false);

    return err ? err : worker_make_file(worker, LOG_FILE, 0, false);
}

static int database_step(struct worker *worker, int table, int log, uint64_t step)
{
    const uint64_t page = worker->job->block, turn = step % (READS_PER_COMMIT + 2);
    const uint64_t offset = worker_pick(worker, worker_share(worker) / page) * page;
    const uint64_t began_ns = monotonic_ns();
    int err;

    if (turn <= READS_PER_COMMIT) {
        err = (turn < READS_PER_COMMIT ? worker_read : worker_write)(worker, table, TABLE_FILE,
                                                                     offset, page);
    } else {
        err = worker_write(worker, log, LOG_FILE,
                           step / (READS_PER_COMMIT + 2) * PATTERN_PAGE % LOG_BYTES, PATTERN_PAGE);
        if (!err)
            err = errno_unless(fdatasync(log) == 0);
    }
    meter_count(&worker->meter, began_ns, turn <= READS_PER_COMMIT ? page : PATTERN_PAGE);
    return err;
}

static int run_database(struct worker *worker)
{
    const int table = worker_open(worker, TABLE_FILE, O_RDWR),
              log = worker_open(worker, LOG_FILE, O_WRONLY);
    int err = MIN(MIN(table, log), 0);

    for (uint64_t step = 0; !err && worker_goes_on(worker); step++)
        err = database_step(worker, table, log, step);
    if (table >= 0)
        close(table);
    if (log >= 0)
        close(log);
    return err;
}

/* A server repeats a list of these, on a set of files whose mean size is its block size. */
enum server_operation {
    END_OF_LIST,
    REPLACE,
    REPLACE_AND_SYNC,
    APPEND,
    APPEND_AND_SYNC,
    READ_WHOLE,
    STAT,
    ADD_TO_LOG,
};

static unsigned file_count(const struct worker *worker)
{
    return (unsigned)MIN(worker_share(worker) / worker->job->block, 1000000U);
}

static uint64_t any_size(struct worker *worker)
{
    return (1 + worker_pick(worker, 2 * worker->job->block / PATTERN_PAGE - 1)) * PATTERN_PAGE;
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
    int err = fd < 0 ? fd : errno_unless(fstat(fd, &attr) == 0);

    if (!err && appends)
        err = worker_write(worker, fd, file, (uint64_t)attr.st_size, APPEND_BYTES);
    else if (!err)
        err = worker_read(worker, fd, file, 0, (uint64_t)attr.st_size);
    if (!err && syncs)
        err = errno_unless(fsync(fd) == 0);
    if (fd >= 0)
        close(fd);
    if (err)
        return err;
    return appends ? (int64_t)APPEND_BYTES : attr.st_size;
}

static int64_t replace_file(struct worker *worker, unsigned file, uint64_t size, bool syncs)
{
    int err = errno_unless(unlinkat(worker->dir_fd, worker_file_name(worker, file).text, 0) == 0);

    if (!err)
        err = worker_make_file(worker, file, size, syncs);
    return err ? err : (int64_t)size;
}

static int64_t server_step(struct worker *worker, enum server_operation operation)
{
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
    case READ_WHOLE:
        return use_file(worker, file, false, false);
    case ADD_TO_LOG:
        return use_file(worker, file_count(worker), true, false);
    default:
        return errno_unless(
            fstatat(worker->dir_fd, worker_file_name(worker, file).text, &attr, 0) == 0);
    }
}

static int run_server(struct worker *worker, const enum server_operation *list)
{
    for (size_t i = 0; worker_goes_on(worker); i = list[i + 1] == END_OF_LIST ? 0 : i + 1) {
        const uint64_t began_ns = monotonic_ns();
        const int64_t bytes = server_step(worker, list[i]);

        if (bytes < 0)
            return (int)bytes;
        meter_count(&worker->meter, began_ns, (uint64_t)bytes);
    }
    return 0;
}

static int run_fileserver(struct worker *worker)
{
    static const enum server_operation list[] = {REPLACE, APPEND, READ_WHOLE, STAT, END_OF_LIST};

    return run_server(worker, list);
}

static int run_mailserver(struct worker *worker)
{
    static const enum server_operation list[] = {REPLACE_AND_SYNC, READ_WHOLE, APPEND_AND_SYNC,
                                                 READ_WHOLE, END_OF_LIST};

    return run_server(worker, list);
}

static int run_webserver(struct worker *worker)
{
    static const enum server_operation list[] = {READ_WHOLE, READ_WHOLE, READ_WHOLE, READ_WHOLE,
                                                 READ_WHOLE, READ_WHOLE, READ_WHOLE, READ_WHOLE,
                                                 READ_WHOLE, READ_WHOLE, ADD_TO_LOG, END_OF_LIST};

    return run_server(worker, list);
}

static int copy_in(struct worker *worker, bool syncs)
{
    const uint64_t block = worker->job->block;
    const int fd = worker_open(worker, 0, O_WRONLY | O_CREAT);
    int err = MIN(fd, 0);

    for (uint64_t offset = 0; !err && offset < worker_share(worker); offset += block) {
        const uint64_t began_ns = monotonic_ns();

        err = worker_write(worker, fd, 0, offset, block);
        meter_count(&worker->meter, began_ns, block);
    }
    if (!err && syncs)
        err = errno_unless(fsync(fd) == 0);
    if (fd >= 0)
        close(fd);
    return err;
}

static int run_dd(struct worker *worker)
{
    return copy_in(worker, false);
}

static int run_dd_fsync(struct worker *worker)
{
    return copy_in(worker, true);
}

#define SERVING (USES_BLOCK | USES_THREADS | USES_SIZE)
#define COPYING (USES_BLOCK | USES_SIZE)

const struct workload macro_workloads[] = {
    {"database", "ops/s", SERVING, 8 * KIB, 64 * MIB, .prepare = prepare_database,
     .run = run_database},
    {"fileserver", "ops/s", SERVING, 128 * KIB, 64 * MIB, .prepare = prepare_server,
     .run = run_fileserver},
    {"mailserver", "ops/s", SERVING, 16 * KIB, 16 * MIB, .prepare = prepare_server,
     .run = run_mailserver},
    {"webserver", "ops/s", SERVING, 16 * KIB, 16 * MIB, .prepare = prepare_server,
     .run = run_webserver},
    {"dd", "MB/s", COPYING, MIB, 128 * MIB, .has_fixed_work = true, .needs_cache = true,
     .run = run_dd},
    {"dd-fsync", "MB/s", COPYING, MIB, 128 * MIB, .has_fixed_work = true, .needs_cache = true,
     .run = run_dd_fsync},
    {0},
};
