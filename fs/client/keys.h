/* Asking a mount about its keys, and changing them. Failures are negative errnos. */
#pragma once

#include "fs/keys/source.h"
#include "fs/keys_interface.h"

struct key_link {
    int fd;
    char root[PATH_MAX];
    struct key_order *order; /* with the mount's last answer */
};

/* `path` may lie anywhere in the mount. Always pair with key_link_close(). */
int key_link_open(struct key_link *link, const char *path, const char *control_name,
                  struct error *error);
void key_link_close(struct key_link *link);

int key_link_ask(struct key_link *link, enum key_action action, struct error *error);

/* Gives the mount the keys of a source that has been unlocked here. */
int key_link_unlock(struct key_link *link, const struct source *source, struct error *error);

/* Is given each mount of the source in turn, after KEYS_SHOW. Other than 0 ends the visits. */
typedef int key_link_visitor(struct key_link *link, void *context, struct error *error);

/* It finds those in this mount namespace, whatever the option fsname calls them. */
int key_links_of(const struct source *source, key_link_visitor *visit, void *context,
                 struct error *error);
