/*
 * Lets a daemon without root look at an inode of its own user whose mode forbids that, such as the
 * header of a file of mode 000. Changing the mode for an instant would move the change time. So a
 * short-lived process looks from a user namespace, where an owner may read all that is its own.
 */
#pragma once

#include <sys/types.h>

/* With this as its first argument, the daemon's program is to call owner_look_main(). */
#define OWNER_LOOK_FLAG "--look"

/* The most that one look yields. */
#define OWNER_LOOK_BYTES 128

/*
 * Reads the extended attribute `xattr`, or if that is NULL the first bytes of the file, and returns
 * how many there are. `fd` may be O_PATH. -EACCES if the kernel allows no user namespace, or if the
 * inode has another user or group than the process.
 */
ssize_t owner_look(int fd, const char *xattr, void *into, size_t size);

_Noreturn void owner_look_main(const char *xattr);
