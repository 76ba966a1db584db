/* Attaching a mount to the kernel through libfuse. Failures are negative errnos. */
#pragma once

#include "fs/mount/mount.h"

/* Sets mount->mountpoint, and returns a descriptor of the directory that the mount will cover. */
int session_open_mountpoint(struct request *req, struct mount *mount, const char *path,
                            struct error *error);

/* Sets mount->session. */
int session_mount(struct request *req, struct mount *mount, struct error *error);
void session_unmount(struct request *req, struct mount *mount);

/* False once the filesystem is mounted nowhere, and nobody is in it. */
bool session_is_connected(const struct mount *mount);

/* False after umount -l, or with another mount on top: the path then leads elsewhere. */
bool session_is_attached(struct request *req, struct mount *mount);

/*
 * Puts the mount back in libmount's table if it is missing there. umount(8) removes the entry by
 * its path, so also when it unmounts a copy in another namespace, or a filesystem on top.
 */
void session_stay_listed(struct request *req, struct mount *mount);
