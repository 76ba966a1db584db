/* The plans that come with measfs, each as the JSON that a user could have written. */
#pragma once

#include "base/json.h"

/* A whole plan, such as "hdd-vs-nvme", to be released. NULL if there is none of that name. */
json_t *shipped_plan(const char *name);

/* Likewise the keys that a workload such as "postgres" stands for. They name no place or side. */
json_t *shipped_workload(const char *name);

bool is_shipped_workload(const char *name);
