/*
 * Which directories encrypt what is created in them, and what may be moved into those. A policy is
 * an attribute of the directory in the source. Failures are negative errnos.
 */
#pragma once

#include "fs/ops/request.h"

enum policy {
    POLICY_PLAIN,
    POLICY_ENCRYPT,
    POLICY_UNSET, /* follows the mount's default */
};

/* Sets mount->policy_xattr. Stacked mounts differ in their control name, and so in this. */
void policy_choose_xattr(struct mount *mount);

/* Returns an enum policy. */
int policy_read(const struct mount *mount, int dir_fd);
int policy_write(const struct mount *mount, int dir_fd, enum policy policy);

/* Returns the enum format of a file created in this directory. */
int policy_format(const struct mount *mount, int dir_fd);

/* Whether moving something between these directories has to be checked: 1 or 0. */
int policy_guards_move(const struct mount *mount, const struct held *from, const struct held *to);

/* Returns -EXDEV if the inode at `fd` is or holds plaintext, or would go on to collect some. */
int policy_admit(const struct mount *mount, int fd);
