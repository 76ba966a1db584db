/*
 * Marks the stretches in which a thread may be held up for minutes, such as a conversion or the
 * wait for one. The request loop listens, and lets another thread serve meanwhile.
 */
#pragma once

#include <stdbool.h>

typedef void stall_listener(void *context, bool stalled);

/* For the calling thread. Without a listener the marks do nothing. */
void stall_listen(stall_listener *listener, void *context);

/* These must not nest. */
void stall_begin(void);
void stall_end(void);
