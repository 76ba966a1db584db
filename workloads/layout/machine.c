#include "workloads/layout/machine.h"

#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The columns of the lines about cores in /proc/stat. */
enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IO_WAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    COLUMNS,
};

struct kernel_line kernel_line_after(const char *path, const char *label)
{
    FILE *in = fopen(path, "re");
    struct kernel_line line, rest = {""};
    const char *found = NULL;

    while (in && !found && fgets(line.text, sizeof(line.text), in))
        found = strstr(line.text, label);
    if (found) {
        found += strlen(label);
        found += strspn(found, " \t:");
        snprintf(rest.text, sizeof(rest.text), "%.*s", (int)strcspn(found, "\n"), found);
    }
    if (in)
        fclose(in);
    return rest;
}

static void read_columns(char *at, double seconds[COLUMNS])
{
    for (size_t i = 0; i < COLUMNS; i++)
        seconds[i] = strtod(at, &at) / (double)sysconf(_SC_CLK_TCK);
}

struct cpu_times machine_cpu_times(void)
{
    struct kernel_line line = kernel_line_after("/proc/stat", "cpu ");
    double seconds[COLUMNS];

    read_columns(line.text, seconds);
    return (struct cpu_times){.working_s = seconds[USER] + seconds[NICE] + seconds[SYSTEM],
                              .stolen_s = seconds[STEAL],
                              .io_wait_s = seconds[IO_WAIT],
                              .interrupts_s = seconds[IRQ] + seconds[SOFTIRQ]};
}

double machine_idle_s(void)
{
    struct kernel_line line;
    double idle_s = 0, seconds[COLUMNS];
    cpu_set_t allowed;
    FILE *in;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || !(in = fopen("/proc/stat", "re")))
        return NAN;
    while (fgets(line.text, sizeof(line.text), in) && strncmp(line.text, "cpu", 3) == 0) {
        char *at = line.text + 3;

        if (isdigit((unsigned char)*at) && CPU_ISSET(strtoul(at, &at, 10), &allowed)) {
            read_columns(at, seconds);
            idle_s += seconds[IDLE] + seconds[IO_WAIT];
        }
    }
    fclose(in);
    return idle_s;
}

double machine_counter(const char *name)
{
    char label[64];

    snprintf(label, sizeof(label), "%s ", name);
    return strtod(kernel_line_after("/proc/vmstat", label).text, NULL);
}

static bool times_interrupts_apart;

/* Not every kernel shows its configuration, but any user may read the names of its functions. */
static void look_for_interrupt_timing(void)
{
    times_interrupts_apart = *kernel_line_after("/proc/kallsyms", " irqtime_account_").text;
}

bool machine_times_interrupts_apart(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, look_for_interrupt_timing);
    return times_interrupts_apart;
}
