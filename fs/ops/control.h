/* The control directory as the kernel sees it. None of it exists in the source. */
#pragma once

#include "fs/ops/operation.h"

void control_stat(struct operation *op, uint64_t ino, struct stat *attr);
int control_look_up(struct operation *op, struct entry *entry);

/* The name and attributes of the directory's entry at `position`; NULL past the end. */
const char *control_list(struct operation *op, off_t position, struct stat *attr);

/* These three are handlers. */
int control_open(struct operation *op);
int control_read(struct operation *op);
int control_release(struct operation *op);

ssize_t control_write(struct operation *op);

/*
 * Wipes the open reports that have paths in them, so that reading the rest of one gives ENOKEY. No
 * request may be under way.
 */
void control_wipe_names(struct mount *mount);

/* For the files that are still open when the mount has ended. */
void control_free_unreleased(struct mount *mount);
