/*
 * How the measfs command changes the keys of a mount. It is private, and both programs are of one
 * version. It is an ioctl on the control file, since a read-only mount would take no write.
 */
#pragma once

#include "base/error.h"
#include "crypto/keystore.h"

#include <sys/ioctl.h>
#include <sys/stat.h>

enum key_action {
    KEYS_SHOW,
    KEYS_LOCK,
    KEYS_UNLOCK,     /* also replaces the keys of a mount that has some */
    KEYS_RETIRE_OLD, /* -EBUSY while anything needs an old key */
};

/* It lies in secret memory on both sides. The daemon never sees a passphrase or a key file. */
struct key_order {
    enum key_action action;

    /* KEYS_SHOW gives the key store, and KEYS_UNLOCK takes it back with what was got from it. */
    struct keystore keystore;
    struct master_key master;
    enum slot_kind unlocked_by;
    struct stat secret_file;

    /* The answer. The first two are about the time before the action. */
    bool is_locked;
    bool is_read_only;
    dev_t
        source_device; /* with the inode, it tells the source from a copy, which has the same id */
    ino_t source_inode;
    int result;
    struct error error;
};

#define KEYS_IOCTL _IOWR('M', 0x4b, struct key_order)

_Static_assert(sizeof(struct key_order) <= _IOC_SIZEMASK, "the kernel copies all of it");
