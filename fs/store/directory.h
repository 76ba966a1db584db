/*
 * A directory's policy, which says whether files created in it are encrypted. It is an attribute of
 * the directory in the source. Failures are negative errnos.
 */
#pragma once

#include "fs/keys/source.h"

enum policy {
    POLICY_PLAIN,
    POLICY_ENCRYPT,
    POLICY_UNSET, /* follows the default of the source and the mount */
};

/* The first returns an enum policy. A file has one too, if its owner chose to keep it plain. */
int policy_read(struct request *req, const struct source *source, int fd);
int policy_write(struct request *req, const struct source *source, int fd, enum policy policy);

/* Whether a file created in this directory is encrypted: 1 or 0. `by_default` is the mount's. */
int directory_encrypts(struct request *req, const struct source *source, int dir_fd,
                       bool by_default);

/*
 * As mkdirat(), with a policy. An encrypting directory gets its name last, so that no crash can
 * leave one that collects plaintext. Calls for one parent must not overlap.
 */
int directory_create(struct request *req, const struct source *source, int dir_fd, const char *name,
                     mode_t mode, enum policy policy);

/* Whether this is the name that such a directory has until then. Users must not be shown it. */
bool is_half_made_name(const struct source *source, const char *name);

/* Removes a half-made directory that a crash left in `dir_fd`. True if there was one. */
bool directory_drop_half_made(struct request *req, const struct source *source, int dir_fd);
