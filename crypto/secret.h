/*
 * Memory for keys: locked against swapping, left out of core dumps, wiped when freed. This is
 * libcrypto's secure heap, extended to hold libcrypto's own key schedules.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Call once, before any other use of libcrypto and after any fork() that the process outlives:
 * memory locks are not inherited. Also forbids core dumps. Returns 0 or a negative errno.
 */
int secret_init(void);

/* False if RLIMIT_MEMLOCK was too low. The memory still works, but may be swapped. */
bool secret_memory_is_locked(void);

/* Zeroed memory, or NULL. */
void *secret_alloc(size_t size);
void secret_free(void *secret);

/* Between these calls, what libcrypto allocates on this thread is secret memory too. */
void secret_scope_begin(void);
void secret_scope_end(void);

/* From now on, free() overwrites. That is for secrets, such as names, that reach ordinary texts. */
void secret_wipe_what_is_freed(void);

/*
 * Wipes what this thread's finished calls have left on its stack, in its heap and in registers. The
 * frames of its callers stay as they are, so call it from above whatever has handled a secret.
 */
void secret_wipe_traces(void);

/* Wipes memory that may hold plaintext, and frees it. Ignores NULL. */
void free_wiped(void *memory, size_t size);

/* Fills `out` from libcrypto's generator. Returns 0 or -EIO. */
int random_bytes(void *out, size_t size);

/* Reads up to `most` bytes and a NUL from the terminal, unechoed. False if that failed. */
bool secret_ask(char *answer, int most, const char *question, bool twice);
