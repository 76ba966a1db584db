/* Changing the keys of a running mount. Each returns 0, or a negative errno with `error` filled. */
#pragma once

#include "fs/mount/mount.h"

/*
 * Wipes the keys and all plaintext, here and in the kernel's cache. -EBUSY while an encrypted file
 * is open for writing, or a filesystem is mounted on a hidden name. Files that are open for reading
 * give ENOKEY until the mount is unlocked. Its own stack frame can keep a hidden name, even after a
 * failure, until the thread's next secret_wipe_traces().
 */
int keys_lock(struct request *req, struct mount *mount, struct error *error);

/* Changes nothing. -EBUSY if keys_lock() would now be refused for a writer or a submount. */
int keys_check_lockable(struct request *req, struct mount *mount, struct error *error);
