/* What the processes of this machine hold on to, as far as /proc shows it to the caller. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

enum hold_kind {
    HOLD_DESCRIPTOR,
    HOLD_MAPPING,
    HOLD_LOCK,
    HOLD_PLACE, /* a working directory or a root */
};

struct hold {
    dev_t device; /* for a mapping or a lock on btrfs, not the one that stat() gives */
    ino_t inode;
    char *name; /* the last part of a mapped file's path, or NULL */
    enum hold_kind kind;
    pid_t process;   /* not positive if the kernel does not say */
    bool is_written; /* open for writing */
    bool is_updated; /* open for both reading and writing, or mapped shared and writable */
    bool is_ours;    /* by this process, one that it descends from, or the rest of their pipeline */
};

struct holds {
    struct hold *items; /* in order of inode */
    size_t count;
};

/* Waits for no filesystem. Returns 0 or a negative errno. Either way, call holds_free(). */
int holds_gather(struct holds *holds);
void holds_free(struct holds *holds);

/* The index of the first hold whose inode is this one or a higher one. */
size_t holds_first(const struct holds *holds, ino_t inode);

struct hold_words {
    char text[PATH_MAX + 128];
};

/* Such as "sqlite3 (process 12) has `what` open". */
struct hold_words hold_describe(const struct hold *hold, const char *what);

struct inode_id {
    dev_t device;
    ino_t inode;
    mode_t mode;
};

/* Like fstatat(), but from the kernel's cache, so that a mount that does not answer is no harm. */
int inode_id_of(int dir_fd, const char *path, int flags, struct inode_id *id);
