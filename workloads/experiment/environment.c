#include "workloads/experiment/environment.h"

#include "base/clock.h"
#include "base/hash.h"
#include "prof/below/stack.h"
#include "workloads/experiment/results.h"
#include "workloads/scheme/mounter.h"

#include <linux/magic.h>
#include <math.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

struct line {
    char text[1024];
};

/* What follows `prefix` on the first line that has it; "" if none does. */
static struct line line_after(const char *path, const char *prefix)
{
    FILE *in = fopen(path, "re");
    struct line line, rest = {""};

    while (in && fgets(line.text, sizeof(line.text), in)) {
        const char *start = line.text + strlen(prefix);

        if (strncmp(line.text, prefix, strlen(prefix)) == 0) {
            start += strspn(start, " \t:");
            snprintf(rest.text, sizeof(rest.text), "%.*s", (int)strcspn(start, "\n"), start);
            break;
        }
    }
    if (in)
        fclose(in);
    return rest;
}

static double field_of(const char *text, unsigned index)
{
    for (; text && index; index--)
        text = strchr(text + 1, ' ');
    return text ? strtod(text, NULL) : 0;
}

static struct line date_now(void)
{
    struct line date;
    struct tm utc;

    strftime(date.text, sizeof(date.text), "%F %R UTC", gmtime_r(&(time_t){time(NULL)}, &utc));
    return date;
}

static const char *place_name(const struct cell *cell)
{
    return *cell->target.name ? cell->target.name : cell->variant;
}

/* One fact for each real target, or side of the user's. There is room for one for each cell. */
static void add_stacks(struct fact *facts, const struct experiment *experiment)
{
    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        const struct cell *first = experiment->cells;

        while (strcmp(place_name(first), place_name(cell)) != 0)
            first++;
        if (first == cell && !cell->target.is_modelled)
            *facts++ =
                (struct fact){pool_text(experiment->pool, "under %s", place_name(cell)),
                              .text = pool_text(experiment->pool, "%s",
                                                stack_words_under(cell->target.directory).text)};
    }
}

static long filesystem_type(const char *directory)
{
    struct statfs filesystem;

    return statfs(directory, &filesystem) == 0 ? (long)filesystem.f_type : 0;
}

bool is_on_fuse(const char *directory)
{
    return filesystem_type(directory) == FUSE_SUPER_MAGIC;
}

/* Why the cell's files may have been in memory whatever its cache state says, or NULL. */
static const char *cache_limit(const struct cell *cell)
{
    const long type = filesystem_type(cell->target.directory);

    if (strcmp(cell->parameters.cache, "warm") == 0)
        return NULL;
    if (type == TMPFS_MAGIC || type == (long)RAMFS_MAGIC)
        return "keeps its files in memory, so every read came from there";
    if (type == FUSE_SUPER_MAGIC)
        return "is on FUSE, and a cache below that can be neither emptied nor bypassed from here, "
               "so "
               "its reads may not have reached the disk";
    return NULL;
}

bool must_use_cache(const struct cell *group, const struct plan *plan)
{
    bool is_ignored = false;

    for (const struct cell *cell = group; cell->workload && are_of_one_group(group, cell); cell++)
        is_ignored |= cell->scheme->ignores_o_direct;
    return is_ignored && plan->schemes.count && strcmp(group->parameters.cache, "direct") != 0;
}

/* What became of the cache state that was asked for. */
static const char *cache_words(const struct experiment *experiment)
{
    const char *state = experiment->cells->parameters.cache, *limit = "";
    bool is_external = false, is_mixed = false, has_cached_job = false;

    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        is_external |= workload_named(cell->workload)->is_external;
        has_cached_job |= strcmp(cell->workload, "fio") == 0 && cell_is(cell, NATIVE_SIDE) &&
                          must_use_cache(cell, &experiment->plan);
        is_mixed |= strcmp(cell->parameters.cache, state) != 0;
        if (cache_limit(cell) && !strstr(limit, cache_limit(cell)))
            limit = pool_text(experiment->pool, "%s The directory of '%s' %s.", limit,
                              place_name(cell), cache_limit(cell));
    }
    if (is_mixed)
        state = "The page cache's state differed from row to row.";
    else if (strcmp(state, "warm") == 0)
        state = "The page cache was in use, and warm.";
    else if (strcmp(state, "cold") == 0 && experiment->plan.schemes.count && !*limit)
        state = "All sides used the page cache, and before each turn their files were dropped from "
                "it, below a mount too.";
    else if (strcmp(state, "cold") == 0)
        state =
            *limit ? "The page cache was in use." : "The page cache was in use, and began empty.";
    else if (is_external)
        state = "A mount cached nothing, but elsewhere a command, job or trace used the page cache "
                "unless it asked not to.";
    else
        state = *limit ? "The files were opened with O_DIRECT." : "The page cache was bypassed.";
    return pool_text(
        experiment->pool, "%s%s%s", state, limit,
        has_cached_job ? " fio ran with direct=0 on all sides, since a scheme may ignore O_DIRECT."
                       : "");
}

static const char *cpu_words(const struct experiment *experiment)
{
    if (!usage_sees_kernel_threads())
        return "The kernel's threads cannot be seen from here, so the CPU time lacks theirs.";
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        if (is_on_fuse(cell->target.directory))
            return "The CPU time is that of all processes here, since one of them serves a side by "
                   "FUSE.";
    return "";
}

const char *fact_text(const struct experiment *experiment, const char *name)
{
    for (const struct fact *fact = experiment->environment; fact->name; fact++)
        if (fact->text && strcmp(fact->name, name) == 0)
            return fact->text;
    return "";
}

static const struct fact *facts_of(const struct utsname *system,
                                   const struct experiment *experiment)
{
    struct pool *pool = experiment->pool;
    const char *governor = "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor";
    const double memory_kib = field_of(line_after("/proc/meminfo", "MemTotal").text, 0);
    const struct fact facts[] = {
        {"measfs", .text = MEASFS_VERSION},
        {"started", .text = pool_text(pool, "%s", date_now().text)},
        {"kernel", .text = pool_text(pool, "%s", system->release)},
        {"architecture", .text = pool_text(pool, "%s", system->machine)},
        {"cpu", .text = pool_text(pool, "%s", line_after("/proc/cpuinfo", "model name").text)},
        {"cores", .number = (double)sysconf(_SC_NPROCESSORS_ONLN)},
        {"memory_mib", .number = floor(memory_kib / 1024)},
        {"governor", .text = pool_text(pool, "%s", line_after(governor, "").text)},
        {"load_average", .text = pool_text(pool, "%s", line_after("/proc/loadavg", "").text)},
        {CACHE_FACT, .text = cache_words(experiment)},
        {CPU_FACT, .text = cpu_words(experiment)},
    };
    struct fact *all =
        pool_alloc(pool, sizeof(facts) + (experiment->cell_count + 1) * sizeof(*all));

    if (all)
        add_stacks(mempcpy(all, facts, sizeof(facts)), experiment);
    return all;
}

static int add_bytes(const char *bytes, size_t size, void *digest)
{
    *(uint64_t *)digest = hash_bytes(*(uint64_t *)digest, bytes, size);
    return 0;
}

static void add_file(const char *path, uint64_t *digest)
{
    FILE *in = fopen(path, "re");
    char bytes[1 << 16];
    size_t size;

    while (in && (size = fread(bytes, 1, sizeof(bytes), in)) > 0)
        add_bytes(bytes, size, digest);
    if (in)
        fclose(in);
}

int environment_note(struct experiment *experiment, struct error *error)
{
    uint64_t program = EMPTY_HASH, inputs = EMPTY_HASH;
    struct pool *pool = experiment->pool;
    const char *last_file = "";
    struct utsname system;

    uname(&system);
    add_file("/proc/self/exe", &program);
    add_file(own_program(DAEMON_NAME).text, &program);
    results_spell_plan(experiment, add_bytes, &inputs);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        if (workload_named(cell->workload)->read_file && strcmp(cell->argument, last_file) != 0) {
            last_file = cell->argument;
            add_file(last_file, &inputs);
        }
    }
    experiment->fingerprint.program = pool_text(pool, "%016jx", (uintmax_t)program);
    experiment->fingerprint.plan = pool_text(pool, "%016jx", (uintmax_t)inputs);
    experiment->fingerprint.kernel = pool_text(pool, "%s %s", system.release, system.version);
    experiment->environment = facts_of(&system, experiment);
    return pool_check(pool, error);
}

struct machine_use machine_use(const struct children *daemons)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        STEAL = 7
    };
    const struct line cpu = line_after("/proc/stat", "cpu ");
    const double ticks = field_of(cpu.text, USER) + field_of(cpu.text, NICE) +
                         field_of(cpu.text, SYSTEM) + field_of(cpu.text, STEAL);

    return (struct machine_use){ticks / (double)sysconf(_SC_CLK_TCK) - usage_own_cpu_s(daemons),
                                1024 * (field_of(line_after("/proc/vmstat", "pgpgin").text, 0) +
                                        field_of(line_after("/proc/vmstat", "pgpgout").text, 0))};
}
