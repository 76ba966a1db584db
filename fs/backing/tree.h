/* Directories of the source: listing, walking, and small files read or replaced whole. */
#pragma once

#include "fs/backing/data.h"

#include <dirent.h>
#include <sys/queue.h>

/* A deeper tree is refused with -ELOOP: each level holds a descriptor. */
#define WALK_MAX_DEPTH 512

/* Reads an open directory one entry at a time. Zero it, set `fd`, and it starts at the top. */
struct listing {
    int fd;
    int64_t position;  /* the d_off of the entry before the next one */
    size_t consumed;   /* entries so far */
    bool is_under_way; /* for its user to set, as is the next */
    LIST_ENTRY(listing) link;
    size_t next;
    size_t filled;
    size_t foreseen; /* listing_foresee() has got this far */
    _Alignas(struct dirent64) char entries[8192];
};

/* Yields the next entry without consuming it, or NULL at the end. Returns 0 or a negative errno. */
int listing_peek(struct request *req, struct listing *listing, const struct dirent64 **entry);
void listing_advance(struct listing *listing);
int listing_seek(struct request *req, struct listing *listing, int64_t position);

/* Yields each entry that has been fetched and not consumed, once, and then NULL. */
const struct dirent64 *listing_foresee(struct listing *listing);

bool is_dot_or_dotdot(const char *name);

/* A result other than 0 ends the iteration and becomes its result. */
typedef int name_visitor(struct request *req, void *context, int dir_fd, const char *name);

/* Visits every name in a directory but "." and "..". */
int tree_each_name(struct request *req, int dir_fd, name_visitor *visit, void *context);

/* The same from `*position` on, which is 0 at first. It is left after the last name visited. */
int tree_each_name_from(struct request *req, int dir_fd, int64_t *position, name_visitor *visit,
                        void *context);

/* As tree_each_name() in the subdirectory `name`, which counts as empty if it is missing. */
int tree_each_private_name(struct request *req, int dir_fd, const char *name, name_visitor *visit,
                           void *context);

struct walk_entry {
    const char *path;
    const char *name;
    unsigned depth;
    int dir_fd; /* that has `name`, below the top */
    int fd;     /* O_PATH */
    int error;  /* if not 0, the entry could not be opened or listed, and only `path` is set */
    struct stat st;
    bool is_mountpoint;
};

#define WALK_SKIP 1

/* Returns 0 to go on, WALK_SKIP to stay out of a directory, or a negative errno to stop. */
typedef int walk_visitor(struct request *req, void *context, const struct walk_entry *entry);

/* Visits `fd`, known as `path`, and then all below it, parents first. Follows no symlink. */
int tree_walk(struct request *req, int fd, const char *path, walk_visitor *visit, void *context);

/* Opens a relative path with O_PATH, following no symlink and refusing "..". */
int tree_open_path(struct request *req, int dir_fd, const char *path);

/* Opens a subdirectory for reading; with `create`, first makes it, durably and with mode 0700. */
int tree_open_private_dir(struct request *req, int dir_fd, const char *name, bool create);

/* Renames within a directory. -EEXIST if the new name is taken. */
int tree_rename_unless_taken(struct request *req, int dir_fd, const char *from, const char *to);

/*
 * Lets a daemon without root change what is in an inode of its own user, whatever its mode. Give
 * the result of the first to the second. A kill in between leaves the owner's permissions on.
 */
mode_t tree_open_up(struct request *req, int fd);
void tree_close_up(struct request *req, int fd, mode_t mode);

/* The last two are for measfs's own files. This returns the size, or -EFBIG past `capacity`. */
ssize_t tree_read_file(struct request *req, int dir_fd, const char *name, void *into,
                       size_t capacity);

/*
 * Puts a file of mode 0600 in place, atomically and durably, by way of "NAME.partial". The caller
 * keeps other writers of that name away. `dir_fd` is open for reading. The file's modification time
 * is the present, or `earliest` if that is later.
 */
int tree_replace_file(struct request *req, int dir_fd, const char *name, const void *data,
                      size_t size, time_t earliest);
