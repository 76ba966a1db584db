#include "workloads/experiment/environment.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/pages.h"
#include "base/units.h"
#include "prof/below/stack.h"
#include "workloads/experiment/room.h"
#include "workloads/layout/machine.h"
#include "workloads/load/cores.h"
#include "workloads/results/results.h"
#include "workloads/scheme/mounter.h"

#include <linux/magic.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

static struct quantity date_now(void)
{
    struct quantity date;
    struct tm utc;

    strftime(date.text, sizeof(date.text), "%F %R UTC", gmtime_r(&(time_t){time(NULL)}, &utc));
    return date;
}

/* Adds a fact for the side's directory, unless there is one of that name. */
static void add_stack(struct fact *facts, const struct group *group, const struct side *side,
                      struct pool *pool)
{
    const char *name =
        pool_text(pool, STACK_FACT "%s", *group->target.name ? group->target.name : side->name);

    while (facts->name && strcmp(facts->name, name) != 0)
        facts++;
    if (!facts->name && !group->target.is_modelled)
        *facts = (struct fact){
            name, .text = pool_text(pool, "%s", stack_words_under(side->directory).text)};
}

bool has_side_on_fuse(const struct plan *plan, const struct group *group)
{
    struct statfs filesystem;

    for (size_t i = 0; i < group->side_count; i++)
        if (statfs(place_of(plan, group, &group->sides[i]), &filesystem) == 0 &&
            filesystem.f_type == FUSE_SUPER_MAGIC)
            return true;
    return false;
}

/* What was asked of the cache. What became of that shows in the disk's counters of each run. */
static const char *cache_words(const struct plan *plan, struct pool *pool)
{
    static const char *const states[] = {
        [CACHING_UNSTATED] = "The page cache's state differed from row to row.",
        [CACHING_DIRECT] = "The files were opened with O_DIRECT, and no mount cached them.",
        [CACHING_COLD] =
            "The page cache was in use, and was told to drop the files before each turn.",
        [CACHING_WARM] = "The page cache was in use, and warm."};
    enum caching state = plan->groups->parameters.cache;
    bool is_external = false, has_cached_job = false;

    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++) {
        is_external |= group->workload->is_external;
        has_cached_job |= group->shuns_o_direct && strcmp(group->name, "fio") == 0;
        state = group->parameters.cache == state ? state : CACHING_UNSTATED;
    }
    return pool_text(
        pool, "%s%s",
        is_external && state == CACHING_DIRECT
            ? "A mount cached nothing, but elsewhere a command, job or trace used the page cache "
              "unless it asked not to."
            : states[state],
        has_cached_job ? " " CACHED_JOB : "");
}

static const char *cpu_words(const struct plan *plan)
{
    if (!usage_sees_kernel_threads())
        return "The kernel's threads cannot be seen from here, so the CPU time lacks theirs.";
    for (size_t i = 0; i < plan->group_count; i++)
        if (has_side_on_fuse(plan, &plan->groups[i]))
            return "The CPU time is that of all processes here, since one of them serves a side by "
                   "FUSE.";
    return "";
}

static struct volume_names home_names(const struct plan *plan)
{
    struct volume_names names = {"", "", true};

    if (*plan->home->directory && !plan->home->is_memory)
        stack_volume_names(&names, plan->home->directory);
    return names;
}

static const struct fact *facts_of(const struct utsname *system,
                                   const struct experiment *experiment)
{
    const struct plan *plan = &experiment->plan;
    struct pool *pool = experiment->pool;
    const char *governor = "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor";
    const double memory_kib = strtod(kernel_line_after("/proc/meminfo", "MemTotal").text, NULL);
    const struct volume_names home = home_names(plan);
    const struct fact facts[] = {
        {"measfs", .text = MEASFS_VERSION},
        {DATE_FACT, .text = pool_text(pool, "%s", date_now().text)},
        {HOST_FACT, .text = pool_text(pool, "%s", system->nodename)},
        {KERNEL_FACT, .text = pool_text(pool, "%s", system->release)},
        {"architecture", .text = pool_text(pool, "%s", system->machine)},
        {"cpu",
         .text = pool_text(pool, "%s", kernel_line_after("/proc/cpuinfo", "model name").text)},
        {CORES_FACT, .number = cores_allowed()},
        {"memory_mib", .number = floor(memory_kib / 1024)},
        {"governor", .text = pool_text(pool, "%s", kernel_line_after(governor, "").text)},
        {"load_average",
         .text = pool_text(pool, "%s", kernel_line_after("/proc/loadavg", "").text)},
        {MOUNT_POINT_FACT, .text = pool_text(pool, "%s", home.mount_point)},
        {DEVICE_FACT, .text = pool_text(pool, "%s", home.device)},
        {SOLE_USE_FACT,
         .text = *home.device && !home.holds_more ? "It holds only that mount." : ""},
        {CACHE_FACT, .text = cache_words(plan, pool)},
        {CPU_FACT, .text = cpu_words(plan)},
        {PAGE_ORDER_FACT,
         .text = can_shorten_free_lists() ? "" : "It was left to luck, for lack of root."},
    };
    struct fact *all = pool_alloc(pool, sizeof(facts) + (plan->cell_count + 1) * sizeof(*all));

    if (!all)
        return NULL;
    memcpy(all, facts, sizeof(facts));
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        for (size_t i = 0; i < group->side_count; i++)
            add_stack(all, group, &group->sides[i], pool);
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
    for (size_t i = 0; i < experiment->plan.group_count; i++) {
        const struct group *group = &experiment->plan.groups[i];

        if (group->workload->read_file && strcmp(group->argument, last_file) != 0) {
            last_file = group->argument;
            add_file(last_file, &inputs);
        }
    }
    experiment->fingerprint.program = pool_text(pool, "%016jx", (uintmax_t)program);
    experiment->fingerprint.plan = pool_text(pool, "%016jx", (uintmax_t)inputs);
    experiment->fingerprint.kernel = pool_text(pool, "%s %s", system.release, system.version);
    experiment->environment = facts_of(&system, experiment);
    return pool_check(pool, error);
}

struct machine_use machine_use(void)
{
    const struct cpu_times cpu = machine_cpu_times();
    /* Those are a part of what usage_since() counts as ours. */
    const double interrupts_s = machine_times_interrupts_apart() ? cpu.interrupts_s : 0;

    return (struct machine_use){cpu.working_s + cpu.stolen_s + interrupts_s,
                                KIB * (machine_counter("pgpgin") + machine_counter("pgpgout"))};
}
