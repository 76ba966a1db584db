/*
 * The inodes that the kernel knows. A node remembers where it was seen, and only the recently used
 * ones hold a descriptor, so their number is not limited by the number of descriptors.
 * A function that takes a request works on its table. Failures are negative errnos; -ESTALE makes
 * the kernel look the path up again.
 */
#pragma once

#include "fs/names/names.h"
#include "fs/store/file.h"

#include <stdio.h>

struct node_name {
    struct node_name *next;
    struct node *parent; /* holds a reference */
    bool is_hidden;      /* so the shown name follows the stored one, or zeros in its place */
    char text[];
};

/* What a closed file's header said, and how to tell that it may have changed. */
struct format_memo {
    const struct format *format; /* NULL if nothing is known */
    int64_t ctime_ns;
    off_t stored_size;
};

/* What only the node of a directory has. */
struct node_directory {
    struct directory_state names;
    atomic_uint listings; /* that have begun, and have not reached the end */

    /* How far its names have moved off an old key. The kernel's lock on the directory guards it. */
    struct upgrade_pass {
        int64_t position;
        bool has_moved;
        int error; /* the first. It does not keep the other entries from moving */
    } upgrade;
};

struct node {
    dev_t dev;
    ino_t ino;
    mode_t type;

    /* Guarded by the table's lock. */
    bool is_deleted; /* its number may come to mean another inode */
    bool sheds_fd;   /* close `fd` when unused, to give the space back at once */
    bool is_idle;
    int fd; /* O_PATH, or -1 */
    unsigned fd_users;
    int64_t birth_ns;
    uint64_t refs;           /* the kernel's lookups, children's names, and users here */
    struct node_name *names; /* latest first; without one, `fd` is the only way to the inode */
    struct node *next_in_bucket;
    TAILQ_ENTRY(node) idle_link;

    /* Regular files only. Never take this lock while holding the table's. */
    pthread_mutex_t lock;
    atomic_uint opens;  /* changed under `lock` */
    bool is_unsettled;  /* a crash or a failure left work to do on the closed file */
    atomic_bool is_new; /* open since it was created, and given no extended attribute since */
    atomic_bool was_emptied_unopened; /* by truncate(2), with no writer who would secure it */
    struct file *file;                /* while there are opens */
    unsigned handles;                 /* of the kernel; counted only under passthrough */
    int backing_id;                   /* by which the kernel has the file itself, or 0 */

    struct format_memo memo;

    /* About the kernel's copy. */
    _Atomic uint64_t reported_size;
    _Atomic int64_t cached_mtime_ns; /* of the data in its pages */
    atomic_uint writers;             /* open handles */
    atomic_uint dirtiers;            /* those through which it may hold back writes */
    atomic_bool was_changed;         /* through this mount, since cached_mtime_ns */
    atomic_bool has_set_id;
    atomic_bool was_searched;  /* a directory: a name in it was looked up since it was opened */
    atomic_bool may_be_cached; /* the kernel may have pages of it */

    /* For policy_vet_file(). */
    atomic_bool is_vetted;     /* since it was last opened or resized */
    atomic_bool is_kept_plain; /* by its owner's choice */

    /* The seconds by which conversions have put the source's modification time ahead of the
     * kernel's. */
    _Atomic uint16_t mtime_lead_s;

    struct node_directory directory[]; /* one for a directory, and else none */
};

struct node_table {
    struct store *store;
    struct node *root;
    int covered_fd; /* the directory under the mount, shown where the source leads back to us */
    size_t max_idle;

    _Atomic uint64_t naming; /* grows, under the lock, whenever a node's path may change */
    pthread_mutex_t lock;
    struct node **buckets;
    size_t bucket_count; /* a power of two */
    size_t node_count;
    TAILQ_HEAD(, node) idle; /* those whose descriptor may be closed, least recently used first */
    size_t idle_count;
};

/* table.c: which nodes there are, and their names. */

/* Sets up req->nodes. Borrows `covered_fd`. Pair with node_table_destroy() if it succeeds. */
int node_table_init(struct request *req, struct store *store, int covered_fd, size_t max_idle);
void node_table_destroy(struct request *req);

/*
 * Finds or makes the node of an inode that was seen under this name, and yields a reference. `name`
 * is NULL for a file that has none, which can then be reached only while it is open.
 */
int node_intern(struct request *req, struct node *parent, const struct name *name,
                const struct backing_stat *attr, struct node **out);

/* A reference to the node of an inode, or NULL if the kernel does not know it. */
struct node *node_find(struct node_table *table, const struct backing_stat *attr);

/* The same for a regular file of which only the number is known. */
struct node *node_find_file(struct node_table *table, dev_t dev, ino_t ino);

/* A hash that tells the node's inode from all others, also from a later one with its number. */
uint64_t node_fingerprint(struct node_table *table, const struct node *node);

/* A reference to the directory in which the node was last seen, or NULL. */
struct node *node_parent(struct node_table *table, struct node *node);

/*
 * Writes where the node was last seen, from the root; with `before_last`, by the name before that.
 * A path that is too long or not known begins with "...".
 */
void node_path(struct node_table *table, const struct node *node, bool before_last, char *path,
               size_t size);

void node_ref(struct node_table *table, struct node *node);
void node_unref(struct request *req, struct node *node, uint64_t count);

/* Whoever changes a name in the source holds the node's descriptor until it has said so here. */
void node_add_name(struct request *req, struct node *node, struct node *parent,
                   const struct name *name);
void node_remove_name(struct request *req, struct node *node, struct node *parent,
                      const char *stored);

/*
 * The inode's last name is gone. Its descriptor, and so its space, is kept until the kernel forgets
 * it. With `sheds_fd` the space returns now, and only those who have the file open can reach it.
 */
void node_mark_deleted(struct node_table *table, struct node *node, bool sheds_fd);

typedef void node_visitor(struct request *req, void *context, struct node *node);
int node_each_open(struct request *req, node_visitor *visit, void *context);
int node_each(struct request *req, node_visitor *visit, void *context);

/*
 * Wipes the hidden names, so that paths have the stored ones until each is seen again. It first
 * writes those in the root to `in_root`, each with a NUL.
 */
void node_table_wipe_names(struct node_table *table, FILE *in_root);

static inline struct directory node_directory(const struct request *req, struct node *node, int fd)
{
    return (struct directory){&req->nodes->store->source, fd, &node->directory->names};
}

/* Whether `attr` describes this node's inode. Needs the table's lock. */
bool node_matches(struct node *node, const struct backing_stat *attr);

/* Keeps the node's descriptor from being closed for being unused. Needs the table's lock. */
void node_leave_idle_list(struct node_table *table, struct node *node);

/* descriptor.c: the way from a node to its inode. */

/* Returns an O_PATH descriptor and takes a reference, both good until node_release(). */
int node_acquire(struct request *req, struct node *node);
void node_release(struct request *req, struct node *node);

/* Reads the stored attributes of a name in a directory. */
int node_stat_child(struct request *req, int dir_fd, const char *name, struct backing_stat *attr);

/* node_file.c: the one open file of a node, and the attributes that depend on its format. */

/* Each success is paired with node_close(), and keeps the node and `*out` alive until then. */
int node_open(struct request *req, struct node *node, bool writable, struct file **out);
void node_close(struct request *req, struct node *node);

/* As node_open(), for a file that was just created. Consumes `created`. */
int node_adopt(struct request *req, struct node *node, struct file *created, struct file **out);

/* Spares an open file a second descriptor. Returns its own, good until node_close(), or -1. */
int node_borrow_fd(struct request *req, struct node *node);

/* The attributes as users see them, and the format unless `format` is NULL. */
int node_stat(struct request *req, struct node *node, struct backing_stat *attr,
              const struct format **format);

/* The same, where `attr` already holds the stored attributes. */
int node_translate(struct request *req, struct node *node, struct backing_stat *attr,
                   const struct format **format);

/* Whether it is a file that is stored encrypted. `attr` has its stored attributes. */
bool node_is_encrypted(struct request *req, struct node *node, const struct backing_stat *attr);

/* Brackets a change of mode, owner, times or attributes, which a conversion must not overlap. */
struct node_change {
    struct file *file; /* NULL if the node is not open, and then kept from being opened */
    struct range gate;
};

int node_begin_change(struct request *req, struct node *node, struct node_change *change);
void node_end_change(struct request *req, struct node *node, struct node_change *change);
