/* Results and errors. Users' text is made printable on the way out. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

/* Prints one line on standard output. */
void print_line(const char *format, ...) PRINTF_LIKE(1);

/* Prints and frees `value`, which may be NULL for want of memory. Returns an exit status. */
int print_json(json_t *value);

/* Logs `error` if `err` is a failure. Returns an exit status. */
int conclude(int err, const struct error *error);

/* What a negative errno means for a file in a mount or a source, with any advice there is. */
const char *explain(int err);

/* Makes a directory unless it exists, and opens it. Returns a negative errno on failure. */
int open_made_directory(const char *path, struct error *error);

/* From now on, SIGINT, SIGTERM, SIGHUP and SIGPIPE only set job_is_interrupted, and then
 * job_is_abandoned. */
void stop_on_signals(void);
