/* The files that were there before a trace was recorded, and the room that playing it takes. */
#pragma once

#include "workloads/trace/event.h"

#include <stdatomic.h>

struct inventory;

/* NULL without memory. */
struct inventory *inventory_new(void);
void inventory_free(struct inventory *inventory);

/* Takes each event in turn. Past a limit it fails, with an error that begins with the line. */
int inventory_note(struct inventory *inventory, const struct trace_event *event,
                   struct error *error);

/* A path that is in the directory already and that the trace would change, or else NULL. */
const char *inventory_find_victim(const struct inventory *inventory, int dir_fd);

/*
 * Makes what the trace uses without making it. What is there already stays as it is. If that and
 * the trace's own files would not fit, it makes nothing and returns -ENOSPC.
 */
int inventory_prepare(const struct inventory *inventory, int dir_fd, const atomic_bool *stop,
                      struct error *error);
