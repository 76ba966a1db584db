/*
 * A backing layer that records its calls. The linker sends the system calls that move or sync data
 * here, and each is logged and then made. For one thread at a time.
 */
#pragma once

/* Forgets the calls so far. From now on, paths are logged without the `directory` they are in. */
void call_log_start(const char *directory);

/*
 * The calls since then, a line for each, as in "pwrite source/f@128". Random ids appear as "ID",
 * and a file without a name as "#". Reads are left out.
 */
const char *call_log_changes(void);
unsigned call_log_reads(void);

/* Runs `probe` once, just before the next call whose line begins with `prefix`. */
void call_log_probe(const char *prefix, void (*probe)(void));

/* Makes the next call whose line begins with `prefix` fail with this errno. */
void call_log_fail(const char *prefix, int error);
