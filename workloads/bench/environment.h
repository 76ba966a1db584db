/* The machine that an experiment runs on, and what else it is doing. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

json_t *environment_json(void);

/* What must not change while an experiment lasts: "program", "plan" and "kernel". */
json_t *fingerprint_json(const json_t *plan, const json_t *cells);

struct machine_use {
    double others_cpu_s; /* all but this process, its children and the daemon; with stolen time */
    double disk_bytes;   /* by everyone */
};

/* Since some time in the past. `daemon` may be 0. */
struct machine_use machine_use(pid_t daemon);
