/* The processes that a user's commands leave behind, such as a server or the workers of fio. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define MAX_CHILDREN 4096

struct children {
    size_t count;
    pid_t pids[MAX_CHILDREN];
};

/* From now on, whatever our children start becomes our child when its parent ends. */
void children_adopt(void);

/* Adds the children of one thread of a process, as far as there is room. */
void children_add(struct children *children, pid_t process, pid_t thread);

/* The same for all of its threads. */
void children_add_all(struct children *children, pid_t process);

/* Adds the children of all that are listed, and theirs. */
void children_add_descendants(struct children *children);

bool children_include(const struct children *children, pid_t pid);

/* Collects our children that have ended, but leaves `awaited` to whoever waits for it. */
void children_reap(pid_t awaited);

/* Ends our children and all that they started, but not the spared ones, nor what those started. Nor
 * any in our own process group, where no command of ours begins. */
void children_end(const struct children *spared);
