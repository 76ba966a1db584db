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

/* Read-only, for the mount's owner: how the source is unlocked and what needs a backup. */
#define KEY_XATTR "key"

/*
 * These files of the control directory are not listed, so that copying it starts nothing. Opening
 * one begins to collect: a trace, each request's times, or the rankings of by.json from now on.
 */
#define CONTROL_TRACE_NAME  "trace"
#define CONTROL_TIMES_NAME  "times"
#define CONTROL_WINDOW_NAME "window"
