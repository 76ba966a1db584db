/* What programs may use on the files of a mount, besides the control directory. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#define SWITCH_XATTR "user.measfs.encrypt"

/* Read-only: a cipher's name, "none" or "damaged". A directory gives what it would create. */
#define CIPHER_XATTR "user.measfs.cipher"

/* Read-only, for the mount's owner: how the source is unlocked and what needs a backup. */
#define KEY_XATTR "user.measfs.key"

/*
 * Sets the switch to 0 or 1. Unlike the attribute, it needs no write permission, so it serves an
 * owner whose file is read-only, and the kernel does not lock the inode meanwhile.
 */
#define SWITCH_IOCTL _IOW('m', 0xe1, uint32_t)
