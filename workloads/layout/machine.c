#include "workloads/layout/machine.h"

#include "base/text.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The columns of the first line of /proc/stat. */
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

/* Returns what follows `text` on the first line that has it, to be freed, or NULL. */
static char *rest_of_line(const char *path, const char *text)
{
    FILE *in = fopen(path, "re");
    char *line = NULL, *rest = NULL;
    size_t room = 0;

    while (in && !rest && getline(&line, &room, in) > 0)
        if (strstr(line, text))
            rest = strdup(strstr(line, text) + strlen(text));
    free(line);
    if (in)
        fclose(in);
    return rest;
}

struct cpu_times machine_cpu_times(void)
{
    char *line = rest_of_line("/proc/stat", "cpu "), *at = line;
    double seconds[COLUMNS] = {0};

    for (size_t i = 0; line && i < COLUMNS; i++)
        seconds[i] = strtod(at, &at) / (double)sysconf(_SC_CLK_TCK);
    free(line);
    return (struct cpu_times){.working_s = seconds[USER] + seconds[NICE] + seconds[SYSTEM],
                              .stolen_s = seconds[STEAL],
                              .io_wait_s = seconds[IO_WAIT],
                              .interrupts_s = seconds[IRQ] + seconds[SOFTIRQ]};
}

double machine_counter(const char *name)
{
    char label[64], *line;
    double count;

    snprintf(label, sizeof(label), "%s ", name);
    line = rest_of_line("/proc/vmstat", label);
    count = line ? strtod(line, NULL) : 0;
    free(line);
    return count;
}

static bool times_interrupts_apart;

/* Not every kernel shows its configuration, but any user may read the names of its functions. */
static void look_for_interrupt_timing(void)
{
    char *found = rest_of_line("/proc/kallsyms", " irqtime_account_irq");

    times_interrupts_apart = found != NULL;
    free(found);
}

bool machine_times_interrupts_apart(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, look_for_interrupt_timing);
    return times_interrupts_apart;
}
