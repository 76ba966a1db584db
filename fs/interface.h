/* The extended attributes and the files through which programs talk to a mount. */
#pragma once

/*
 * Each name below exists under both prefixes. The kernel lets only those at a "user." attribute who
 * may read or write the file. "system." also serves an owner whose file is read-only or write-only.
 */
#define USER_XATTR   "user.measfs."
#define SYSTEM_XATTR "system.measfs."

#define SWITCH_XATTR "encrypt"

/* Read-only: a cipher's name, "none" or "damaged". A directory gives what it would create. */
#define CIPHER_XATTR "cipher"

/* The version of an encrypted format, or "0". Setting it to the newest upgrades a file. */
#define VERSION_XATTR  "version"
#define NEWEST_VERSION "2"

/*
 * Private, and only under SYSTEM_XATTR. Setting it converts many small files at once, as far as
 * that can be done. The value is one of the three letters, and then their inode numbers, each a
 * uint64_t. The caller has them open, and sets it on one of them: on a directory, the kernel would
 * hold up every lookup there meanwhile. It reports nothing: the caller goes on to ask for each
 * file.
 */
#define BATCH_XATTR      "batch"
#define BATCH_ENCRYPT    'e'
#define BATCH_DECRYPT    'd'
#define BATCH_UPGRADE    'u'
#define BATCH_FILES      256
#define BATCH_FILE_BYTES (1 << 20) /* for a larger file, the syncs are a small part of the time */

/*
 * Private too, and read-only: "1" if setting the version would move anything off an old key, "0" if
 * not, and "-" if the mount has no old key. A large directory moves a part of its names at a time,
 * and setting its version fails with EINPROGRESS until all have moved.
 */
#define OLD_KEY_XATTR "old-key"

/* Read-only, for the mount's owner: how the source is unlocked and what needs a backup. */
#define KEY_XATTR "key"

/*
 * These files of the control directory are not listed, so that copying it starts nothing. Opening
 * one begins to collect: a trace, each request's times, or the rankings of by.json from now on.
 */
#define CONTROL_TRACE_NAME  "trace"
#define CONTROL_TIMES_NAME  "times"
#define CONTROL_WINDOW_NAME "window"
