#include "prof/below/counters.h"

#include "base/text.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

/* The kernel's unit here, whatever the device's own is. */
#define SECTOR_BYTES 512

#define WORDS (sizeof(struct below_counters) / sizeof(uint64_t))

/* The columns of a block device's "stat" file, from the kernel's Documentation/block/stat.rst. */
enum {
    READS = 0,
    SECTORS_READ = 2,
    READ_TICKS = 3,
    WRITES = 4,
    SECTORS_WRITTEN = 6,
    WRITE_TICKS = 7,
    IO_TICKS = 9,
    STAT_COLUMNS,
};

/* The columns of an operation's line in mountstats. */
enum {
    NFS_REQUESTS = 0,
    NFS_QUEUE = 5,
    NFS_ROUND_TRIP = 6,
    NFS_COLUMNS,
};

static const char *const nfs_ops[] = {
    "READ",   "READ_PLUS", "WRITE",       "COMMIT",      "GETATTR",  "SETATTR",    "LOOKUP",
    "ACCESS", "CREATE",    "OPEN",        "OPEN_NOATTR", "CLOSE",    "REMOVE",     "RENAME",
    "MKDIR",  "RMDIR",     "READDIR",     "READDIRPLUS", "LINK",     "SYMLINK",    "READLINK",
    "LOCK",   "LOCKU",     "DELEGRETURN", "GETXATTR",    "ALLOCATE", "DEALLOCATE", "other",
};

static_assert(COUNT_OF(nfs_ops) == NFS_OPS, "each has a name");

const char *nfs_op_name(size_t op)
{
    return nfs_ops[op];
}

void counter_source_find(struct counter_source *source, const char *system, const char *directory)
{
    const struct stack *stack = &source->stack;

    source->system = system;
    source->nfs_point[0] = '\0';
    stack_discover(&source->stack, system, directory);
    if (stack->count && is_nfs(stack->layers->name))
        stack_mount_point(system, directory, source->nfs_point);
}

static void read_columns(char *text, uint64_t *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        columns[i] = strtoull(text, &text, 10);
}

/* The milliseconds have 32 bits. A busy disk with a deep queue gets through them in days. */
static uint64_t unwrapped(uint64_t earlier_ms, uint64_t column)
{
    return earlier_ms + (uint32_t)(column - earlier_ms);
}

/* Leaves `counts` alone if the device cannot be read, or has been replaced by a new one. */
static void update_device(const char *system, const char *name, struct device_counts *counts)
{
    char path[PATH_MAX], text[512] = "";
    uint64_t columns[STAT_COLUMNS];

    snprintf(path, sizeof(path), "%s/sys/class/block/%s/stat", system, name);
    read_path_to_end(path, text, sizeof(text) - 2);
    read_columns(text, columns, STAT_COLUMNS);
    if (columns[READS] + columns[WRITES] < counts->reads + counts->writes)
        return;
    *counts = (struct device_counts){
        .reads = columns[READS],
        .writes = columns[WRITES],
        .read_bytes = columns[SECTORS_READ] * SECTOR_BYTES,
        .written_bytes = columns[SECTORS_WRITTEN] * SECTOR_BYTES,
        .read_ms = unwrapped(counts->read_ms, columns[READ_TICKS]),
        .write_ms = unwrapped(counts->write_ms, columns[WRITE_TICKS]),
        .busy_ms = unwrapped(counts->busy_ms, columns[IO_TICKS]),
    };
}

/* A line such as "READ: 10 10 0 1440 41920 2 17 20". */
static void add_nfs_line(char *line, struct nfs_counts nfs[NFS_OPS])
{
    char *rest = line + strspn(line, " \t");
    const char *name = strsep(&rest, ":");
    uint64_t columns[NFS_COLUMNS];
    size_t op = 0;

    if (!rest)
        return;
    while (op < NFS_OPS - 1 && strcmp(name, nfs_ops[op]) != 0)
        op++;
    read_columns(rest, columns, NFS_COLUMNS);
    nfs[op].requests += columns[NFS_REQUESTS];
    nfs[op].queue_ms += columns[NFS_QUEUE];
    nfs[op].round_trip_ms += columns[NFS_ROUND_TRIP];
}

/* Of several NFS mounts on the same point, the last is the one in use. */
static void read_nfs(const struct counter_source *source, struct nfs_counts nfs[NFS_OPS])
{
    char path[PATH_MAX], heading[PATH_MAX + 32], *line = NULL;
    bool is_ours = false, is_listing = false;
    size_t room = 0;
    FILE *in;

    snprintf(path, sizeof(path), "%s/proc/self/mountstats", source->system);
    snprintf(heading, sizeof(heading), " mounted on %s with fstype nfs", source->nfs_point);
    in = fopen(path, "re");
    while (in && getline(&line, &room, in) > 0) {
        if (strstr(line, " with fstype ")) {
            is_ours = strstr(line, heading);
            is_listing = false;
        } else if (is_listing) {
            add_nfs_line(line, nfs);
        } else if (is_ours && strstr(line, "per-op statistics")) {
            is_listing = true;
            memset(nfs, 0, NFS_OPS * sizeof(*nfs));
        }
    }
    free(line);
    if (in)
        fclose(in);
}

static void update(const struct counter_source *source, struct below_counters *counters)
{
    const struct stack *stack = &source->stack;
    const size_t top = stack_top_device(stack);
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    counters->daemon_read_bytes = (uint64_t)usage.ru_inblock * SECTOR_BYTES;
    counters->daemon_written_bytes = (uint64_t)usage.ru_oublock * SECTOR_BYTES;
    counters->disk_bytes = 0;
    for (size_t i = top; i < stack->count; i++) {
        struct device_counts *device = &counters->devices[i];

        if (stack->layers[i].device)
            update_device(source->system, stack->layers[i].name, device);
        if (stack->layers[i].depth == stack->layers[top].depth)
            counters->disk_bytes += device->read_bytes + device->written_bytes;
    }
    if (source->nfs_point[0])
        read_nfs(source, counters->nfs);
}

static void combine(struct below_counters *counters, const struct below_counters *others, bool adds)
{
    uint64_t words[WORDS], other_words[WORDS];

    memcpy(words, counters, sizeof(words));
    memcpy(other_words, others, sizeof(words));
    for (size_t i = 0; i < WORDS; i++)
        words[i] = adds ? words[i] + other_words[i] : words[i] - MIN(words[i], other_words[i]);
    memcpy(counters, words, sizeof(words));
}

void counters_advance(const struct counter_source *source, struct below_counters *last,
                      struct below_counters *sum)
{
    const struct below_counters earlier = *last;
    struct below_counters added;

    update(source, last);
    added = *last;
    combine(&added, &earlier, false);
    if (sum)
        combine(sum, &added, true);
}

void counters_subtract(struct below_counters *counters, const struct below_counters *earlier)
{
    combine(counters, earlier, false);
}
