/* Visiting files and directories in a mount, through its public interface. */
#pragma once

#include "fs/backing/tree.h"

struct mounted_entry {
    const char *path;
    int fd;    /* O_PATH */
    int error; /* -EMEDIUMTYPE outside a measfs mount. If not 0, only `path` is set */
    struct stat st;
    bool is_operand;
    char cipher[32];  /* as CIPHER_XATTR gives it */
    unsigned version; /* of an encrypted format; else 0 */
    bool has_old_key; /* as OLD_KEY_XATTR says */
};

typedef void mounted_visitor(struct request *req, void *context, const struct mounted_entry *entry);

/* Visits each path, up to a NULL, and if asked the regular files and directories below it. */
void mounted_walk(struct request *req, char *const *paths, bool is_recursive,
                  mounted_visitor *visit, void *context);

bool is_cipher(const char *name);

/* Returns 0 for a path in a measfs mount, -EMEDIUMTYPE for another, or else a negative errno. */
int mounted_check(const char *path);
