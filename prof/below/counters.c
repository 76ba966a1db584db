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
    if (stack->count &&
        (strcmp(stack->layers->name, "nfs") == 0 || strcmp(stack->layers->name, "nfs4") == 0))
        stack_mount_point(system, directory, source->nfs_point);
}

static void read_columns(char *text, uint64_t *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        columns[i] = strtoull(text, &text, 10);
}

static struct device_counts read_device(const char *system, const char *name)
{
    char path[PATH_MAX], text[512] = "";
    uint64_t columns[STAT_COLUMNS];
    FILE *in;

    snprintf(path, sizeof(path), "%s/sys/class/block/%s/stat", system, name);
    in = fopen(path, "re");
    if (in && !fgets(text, sizeof(text), in))
        text[0] = '\0';
    if (in)
        fclose(in);
    read_columns(text, columns, STAT_COLUMNS);
    return (struct device_counts){
        .reads = columns[READS],
        .writes = columns[WRITES],
        .read_bytes = columns[SECTORS_READ] * SECTOR_BYTES,
        .written_bytes = columns[SECTORS_WRITTEN] * SECTOR_BYTES,
        .read_ms = columns[READ_TICKS],
        .write_ms = columns[WRITE_TICKS],
        .busy_ms = columns[IO_TICKS],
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

void counters_read(const struct counter_source *source, struct below_counters *counters)
{
    const struct stack *stack = &source->stack;
    const size_t top = stack_top_device(stack);
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    *counters = (struct below_counters){
        .daemon_read_bytes = (uint64_t)usage.ru_inblock * SECTOR_BYTES,
        .daemon_written_bytes = (uint64_t)usage.ru_oublock * SECTOR_BYTES,
    };
    for (size_t i = top; i < stack->count; i++) {
        struct device_counts *device = &counters->devices[i];

        if (stack->layers[i].device)
            *device = read_device(source->system, stack->layers[i].name);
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

void counters_add(struct below_counters *counters, const struct below_counters *more)
{
    combine(counters, more, true);
}

void counters_subtract(struct below_counters *counters, const struct below_counters *earlier)
{
    combine(counters, earlier, false);
}
