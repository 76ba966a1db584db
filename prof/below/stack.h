/* What lies under a directory, layer by layer, as /proc and /sys describe it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define STACK_LAYERS 32

enum layer_kind {
    LAYER_FILESYSTEM,
    LAYER_PARTITION,
    LAYER_LOOP,
    LAYER_DEVICE_MAPPER,
    LAYER_RAID,
    LAYER_DISK,
    LAYER_KINDS,
};

/* The two roles that encrypt. */
#define ROLE_DM_CRYPT "dm-crypt"
#define ROLE_FSCRYPT  "fscrypt"

/* Its texts are printable, and are cut to fit. */
struct stack_layer {
    enum layer_kind kind;
    unsigned depth;   /* it lies under the nearest earlier layer with a smaller one */
    dev_t device;     /* 0 for a filesystem */
    bool has_queue;   /* its driver takes requests from the block layer, which can be traced */
    char role[48];    /* what it does, where its kind does not say: "LVM", "RAID 1", "fscrypt" */
    char name[40];    /* a filesystem's type, or the kernel's name for a device */
    char detail[200]; /* such as a loop device's file, or a RAID level; may be empty */
};

/* The directory's own filesystem comes first. It is empty if not even that is known. */
struct stack {
    size_t count;
    bool is_cut_short; /* it has more layers than fit */
    struct stack_layer layers[STACK_LAYERS];
};

/*
 * `directory` is absolute and resolved. `system` stands before every path: it is "", except in
 * tests. No server is asked, so one that hangs cannot hold this up.
 */
void stack_discover(struct stack *stack, const char *system, const char *directory);

/* Writes the mount point of the directory's filesystem as /proc spells it; "" if there is none. */
void stack_mount_point(const char *system, const char *directory, char point[PATH_MAX]);

/* What a command has to be told in order to unmount or change the directory's filesystem. */
struct volume_names {
    char mount_point[PATH_MAX];
    char device[PATH_MAX]; /* empty unless it lies on a block device */
    bool holds_more; /* the system's root, or other mounts, or files that this one does not show */
};

void stack_volume_names(struct volume_names *names, const char *directory);

bool is_nfs(const char *type);

const char *layer_kind_name(enum layer_kind kind);

/* The index of the topmost block device, or the count if there is none. */
size_t stack_top_device(const struct stack *stack);

bool stack_has_role(const struct stack *stack, const char *role);

struct stack_words {
    char text[1024];
};

/* As in "loop0: loop device, /srv/image". */
struct stack_words layer_words(const struct stack_layer *layer);

/* All in one line, as in "ext4 on md0 (RAID 1) on sda (disk) and sdb (disk)". */
struct stack_words stack_words(const struct stack *stack);

/* The same for whatever is under `directory` now, which is absolute and resolved. */
struct stack_words stack_words_under(const char *directory);
