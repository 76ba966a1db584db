/*
 * Makes the kernel write back and drop a file's pages, from a process of its own.
 *
 * Whoever asks for that waits, beyond the reach of any signal, until the daemon has served the
 * writes. A thread of a killed daemon would wait for ever, and keep the connection open meanwhile,
 * so that every caller hung too. The notifier outlives the daemon, and fails those writes.
 * It cannot get at those that came over io_uring, so there it aborts the connection.
 */
#pragma once

#include "fs/mount/handshake.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

/* With this as its first argument, the daemon's program is to call notifier_main(). */
#define NOTIFIER_FLAG "--notifier"

/* All but the lock starts as zeros. The process is started when it is first needed. */
struct notifier {
    pthread_mutex_t lock; /* guards the rest, for the length of one order */
    pid_t process;
    int socket;
};

/* Returns when the node's pages from `offset` on are gone. Thread-safe. */
void notifier_drop_pages(struct notifier *notifier, const struct connection *connection,
                         uint64_t node, off_t offset);

/* The same for a name in a directory, and for all that is below it and not in use. */
void notifier_drop_name(struct notifier *notifier, const struct connection *connection,
                        uint64_t parent, const char *name);

/* Makes the kernel ask for the node's attributes again. That waits for nothing. */
void notify_stale_attributes(const struct connection *connection, uint64_t node);

/* Call before the connection is closed, once nobody can give an order any more. */
void notifier_stop(struct notifier *notifier);

/* `aborts` says whether the program has got a second argument. */
_Noreturn void notifier_main(bool aborts);
