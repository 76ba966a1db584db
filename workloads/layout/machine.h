/* The kernel's counters for the whole machine. Each runs from some time in the past. */
#pragma once

#include <stdbool.h>

struct kernel_line {
    char text[1024];
};

/* What follows `label` and any colon, on the first line of a file in /proc or /sys that has it. */
struct kernel_line kernel_line_after(const char *path, const char *label);

/* Summed over all cores. The kernel gives them in steps of 10 ms. */
struct cpu_times {
    double working_s; /* in processes and the kernel's threads */
    double stolen_s;  /* by a hypervisor */
    double io_wait_s; /* idle, while something waited for I/O */
    double interrupts_s;
};

struct cpu_times machine_cpu_times(void);

/* Summed over the cores that this thread may use. NAN if the kernel does not say. */
double machine_idle_s(void);

/* A line of /proc/vmstat, such as "pgpgin". */
double machine_counter(const char *name);

/*
 * Whether the kernel leaves the time of interrupts out of the time of the thread that they
 * interrupted, as it does with CONFIG_IRQ_TIME_ACCOUNTING.
 */
bool machine_times_interrupts_apart(void);
