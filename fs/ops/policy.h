/*
 * Which directories encrypt what is created in them, and what may be moved into those. A policy is
 * an attribute of the directory in the source. Failures are negative errnos.
 */
#pragma once

#include "fs/ops/handler.h"

enum policy {
    POLICY_PLAIN,
    POLICY_ENCRYPT,
    POLICY_UNSET, /* follows the mount's default */
};

/* Sets mount->policy_xattr. Stacked mounts differ in their control name, and so in this. */
void policy_choose_xattr(struct mount *mount);

/* Returns an enum policy. */
int policy_read(struct request *req, int dir_fd);
int policy_write(struct request *req, int dir_fd, enum policy policy);

/* Whether a file created in this directory is encrypted: 1 or 0. */
int policy_encrypts(struct request *req, int dir_fd);

static inline const struct format *policy_format(const struct request *req, bool encrypts)
{
    return encrypts ? req->mount->options.cipher : &plain_format;
}

/* Whether moving something between these directories has to be checked: 1 or 0. */
int policy_guards_move(struct request *req, const struct held *from, const struct held *to);

/* Returns -EXDEV if the inode at `fd` is or holds plaintext, or would go on to collect some. */
int policy_admit(struct request *req, int fd);
