#include "workloads/layout/usage.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "workloads/layout/machine.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The parent of all the kernel's threads. */
#define KTHREADD 2

/* In /proc/PID/stat, a process's four times follow its name after so many blanks. */
#define BLANKS_BEFORE_UTIME 12

/* A server whose workers never stop coming and going is taken as it was last seen. */
#define MOST_READINGS 16

struct usage usage_plus(struct usage a, struct usage b, double times)
{
    return (struct usage){a.cpu_s + times * b.cpu_s,
                          a.load_cpu_s + times * b.load_cpu_s,
                          a.own_code_s + times * b.own_code_s,
                          a.called_bytes + times * b.called_bytes,
                          a.calls + times * b.calls,
                          a.block_bytes + times * b.block_bytes,
                          a.disk_read_bytes + times * b.disk_read_bytes,
                          a.direct_write_bytes + times * b.direct_write_bytes,
                          a.model_cpu_s + times * b.model_cpu_s,
                          a.crowded_s + times * b.crowded_s};
}

struct proc_file {
    char text[1024];
};

/* Empty if the process is gone, or is another user's secret. */
static struct proc_file read_proc(pid_t pid, const char *name)
{
    struct proc_file file = {""};
    char path[96];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    read_path_to_end(path, file.text, sizeof(file.text) - 2);
    return file;
}

static double number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);

    return found ? strtod(found + strlen(label), NULL) : 0;
}

/* A process's file also has its threads that have ended, and the children that it waited for. */
static void add_io(struct usage *usage, pid_t pid, const char *name, double times)
{
    const struct proc_file io = read_proc(pid, name);
    const double read = number_after(io.text, "read_bytes:");
    const double written = number_after(io.text, "\nwrite_bytes:");

    usage->called_bytes +=
        times * (number_after(io.text, "rchar:") + number_after(io.text, "wchar:"));
    usage->calls += times * (number_after(io.text, "syscr:") + number_after(io.text, "syscw:"));
    usage->block_bytes += times * (read + written);
    usage->disk_read_bytes += times * read;
    usage->direct_write_bytes += times * written;
}

/* 0 for a process that is gone. */
static double cpu_s_of(pid_t pid)
{
    struct timespec time;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return 0;
    return (double)timespec_ns(time) / NS_PER_S;
}

/* Adds the process's time outside the kernel, and all time of the children that it waited for. */
static void add_times(struct usage *usage, pid_t pid)
{
    struct proc_file stat = read_proc(pid, "stat");
    char *at = strrchr(stat.text, ')');
    enum {
        USER,
        SYSTEM,
        CHILDREN_USER,
        CHILDREN_SYSTEM,
        TIMES
    };
    double seconds[TIMES] = {0};

    for (int i = 0; at && i < BLANKS_BEFORE_UTIME; i++)
        at = strchr(at + 1, ' ');
    for (int i = 0; at && i < TIMES; i++)
        seconds[i] = strtod(at, &at) / (double)sysconf(_SC_CLK_TCK);
    usage->cpu_s += seconds[CHILDREN_USER] + seconds[CHILDREN_SYSTEM];
    usage->own_code_s += seconds[USER] + seconds[CHILDREN_USER];
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* The two times of this process, with its children that have ended. */
static struct usage own_times(void)
{
    struct rusage own, ended;

    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &ended);
    return (struct usage){.cpu_s =
                              cpu_s_of(0) + seconds_of(ended.ru_utime) + seconds_of(ended.ru_stime),
                          .own_code_s = seconds_of(own.ru_utime) + seconds_of(ended.ru_utime)};
}

/* All that we started, but not the daemons' own children. Between turns, all ours are the main
 * thread's. */
static void list_family(struct children *family, const struct children *daemons)
{
    family->count = 0;
    children_add(family, getpid(), getpid());
    for (size_t i = 0; i < family->count; i++)
        if (!children_include(daemons, family->pids[i]))
            children_add_all(family, family->pids[i]);
}

static struct usage usage_of(const struct children *family, const struct children *daemons)
{
    struct usage usage = {0};

    for (size_t i = 0; i < family->count; i++) {
        const pid_t pid = family->pids[i];

        usage.cpu_s += cpu_s_of(pid);
        if (children_include(daemons, pid)) {
            usage.disk_read_bytes += number_after(read_proc(pid, "io").text, "read_bytes:");
        } else {
            add_times(&usage, pid);
            add_io(&usage, pid, "io", 1);
        }
    }
    return usage;
}

/*
 * A process that ends passes its figures to its parent, so the sum only grows. One that does so
 * while they are being read would be missed, as a server's worker is that ends with its client.
 */
static struct usage family_usage(const struct children *daemons)
{
    struct children family, afterwards;
    struct usage usage = {0};

    list_family(&afterwards, daemons);
    for (int i = 0; i < MOST_READINGS; i++) {
        family = afterwards;
        usage = usage_of(&family, daemons);
        list_family(&afterwards, daemons);
        if (afterwards.count == family.count &&
            memcmp(afterwards.pids, family.pids, family.count * sizeof(pid_t)) == 0)
            break;
    }
    return usage;
}

/* Everything but our own CPU time. */
static struct usage usage_so_far(const struct children *daemons, pid_t model)
{
    struct usage usage = family_usage(daemons);
    char main_thread_io[64];

    usage.model_cpu_s = model ? cpu_s_of(model) : 0;
    usage.cpu_s -= usage.model_cpu_s;
    /* What the main thread reads here is not the load's doing. */
    snprintf(main_thread_io, sizeof(main_thread_io), "task/%d/io", getpid());
    add_io(&usage, getpid(), "io", 1);
    add_io(&usage, getpid(), main_thread_io, -1);
    /* A process's count of written bytes has both kinds. */
    usage.direct_write_bytes -= machine_counter("nr_dirtied") * (double)sysconf(_SC_PAGESIZE);
    return usage;
}

bool usage_sees_kernel_threads(void)
{
    return strcmp(read_proc(KTHREADD, "comm").text, "kthreadd\n") == 0;
}

static void list_others(struct children *others, bool counts_strangers)
{
    DIR *processes = counts_strangers ? opendir("/proc") : NULL;
    struct children family = {1, {getpid()}};

    others->count = 0;
    if (!processes) {
        if (usage_sees_kernel_threads())
            children_add(others, KTHREADD, KTHREADD);
        return;
    }
    children_add_descendants(&family);
    for (const struct dirent *entry;
         others->count < MAX_CHILDREN && (entry = readdir(processes));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && !children_include(&family, pid))
            others->pids[others->count++] = pid;
    }
    closedir(processes);
}

/* Where interrupts are timed apart, these threads' time is counted among them. */
static double cpu_s_of_other(pid_t pid)
{
    return machine_times_interrupts_apart() && strstr(process_name(pid).text, "ksoftirqd/")
               ? 0
               : cpu_s_of(pid);
}

/* Elsewhere they are a part of whatever they interrupted. */
static double interrupts_s(void)
{
    return machine_times_interrupts_apart() ? machine_cpu_times().interrupts_s : 0;
}

void usage_begin(struct usage_mark *mark, const struct children *daemons, pid_t model,
                 bool counts_strangers)
{
    mark->model = model;
    mark->counts_strangers = counts_strangers;
    list_others(&mark->others, counts_strangers);
    for (size_t i = 0; i < mark->others.count; i++)
        mark->others_s[i] = cpu_s_of_other(mark->others.pids[i]);
    mark->interrupts_s = interrupts_s();
    mark->idle_s = machine_idle_s();
    mark->before = usage_so_far(daemons, model);
    /* Last, and first at the end, so that the looking itself is left out. */
    mark->before = usage_plus(mark->before, own_times(), 1);
    mark->began_ns = monotonic_ns();
}

/* Both lists are in the same order. A process that is new had no time yet. */
static double others_s_since(const struct usage_mark *mark)
{
    const struct children *earlier = &mark->others;
    struct children others;
    double seconds = 0;

    list_others(&others, mark->counts_strangers);
    for (size_t i = 0, from = 0; i < others.count; i++) {
        size_t at = from;

        while (at < earlier->count && earlier->pids[at] != others.pids[i])
            at++;
        from = at < earlier->count ? at : from;
        seconds += fmax(
            cpu_s_of_other(others.pids[i]) - (at < earlier->count ? mark->others_s[at] : 0), 0);
    }
    return seconds;
}

struct usage usage_since(const struct usage_mark *mark, const struct children *daemons)
{
    const struct usage own = own_times();
    const double seconds = seconds_since(mark->began_ns);
    const double idle_s = machine_idle_s() - mark->idle_s;
    const double others_s = others_s_since(mark) + interrupts_s() - mark->interrupts_s;
    struct usage used =
        usage_plus(usage_plus(usage_so_far(daemons, mark->model), own, 1), mark->before, -1);

    used.load_cpu_s = used.cpu_s;
    used.cpu_s += others_s;
    used.crowded_s = fmax(seconds - used.load_cpu_s - used.model_cpu_s - idle_s, 0);
    used.direct_write_bytes = fmax(used.direct_write_bytes, 0);
    return used;
}
