#include "workloads/bench/environment.h"

#include "workloads/bench/results.h"
#include "workloads/mounter.h"

#include <stdint.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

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

json_t *environment_json(void)
{
    const time_t now = time(NULL);
    struct utsname system;
    struct tm utc;
    char date[32];

    uname(&system);
    strftime(date, sizeof(date), "%F %R UTC", gmtime_r(&now, &utc));
    /* clang-format off */
    return json_pack("{ss ss ss ss ss si sI ss ss}",
                     "measfs", MEASFS_VERSION,
                     "started", date,
                     "kernel", system.release,
                     "architecture", system.machine,
                     "cpu", line_after("/proc/cpuinfo", "model name").text,
                     "cores", (int)sysconf(_SC_NPROCESSORS_ONLN),
                     "memory_mib", (json_int_t)(field_of(line_after("/proc/meminfo", "MemTotal").text, 0) / 1024),
                     "governor", line_after("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "").text,
                     "load_average", line_after("/proc/loadavg", "").text);
    /* clang-format on */
}

/* FNV-1a: it has to notice a change, not withstand an attack. */
#define EMPTY_DIGEST UINT64_C(0xcbf29ce484222325)

static int add_bytes(const char *bytes, size_t size, void *digest)
{
    for (size_t i = 0; i < size; i++)
        *(uint64_t *)digest =
            (*(uint64_t *)digest ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001b3);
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

json_t *fingerprint_json(const json_t *plan, const json_t *cells)
{
    uint64_t program = EMPTY_DIGEST, inputs = EMPTY_DIGEST;
    const char *last_file = "";
    struct utsname system;

    uname(&system);
    add_file("/proc/self/exe", &program);
    add_file(daemon_program().text, &program);
    json_dump_callback(plan, add_bytes, &inputs, JSON_SORT_KEYS);
    json_dump_callback(cells, add_bytes, &inputs, JSON_SORT_KEYS);
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);

        if (!text_is(cell, "workload", "command") && !text_is(cell, "argument", last_file)) {
            last_file = text_at(cell, "argument");
            add_file(last_file, &inputs);
        }
    }
    return json_pack("{so so so}", "program", json_sprintf("%016jx", (uintmax_t)program), "plan",
                     json_sprintf("%016jx", (uintmax_t)inputs), "kernel",
                     json_sprintf("%s %s", system.release, system.version));
}

static double used_s(int who)
{
    struct rusage usage;

    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

struct machine_use machine_use(pid_t daemon)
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
    struct timespec daemon_time = {0};
    clockid_t clock;

    if (daemon && clock_getcpuclockid(daemon, &clock) == 0)
        clock_gettime(clock, &daemon_time);
    return (struct machine_use){ticks / (double)sysconf(_SC_CLK_TCK) - used_s(RUSAGE_SELF) -
                                    used_s(RUSAGE_CHILDREN) - (double)daemon_time.tv_sec -
                                    (double)daemon_time.tv_nsec / 1e9,
                                1024 * (field_of(line_after("/proc/vmstat", "pgpgin").text, 0) +
                                        field_of(line_after("/proc/vmstat", "pgpgout").text, 0))};
}
