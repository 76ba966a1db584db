/* What the mount and the kernel agree on as it starts. */
#pragma once

#include "fs/intake/intake.h"
#include "fs/options/options.h"

/* How many requests the kernel may have under way that no caller waits for. */
#define MAX_BACKGROUND_REQUESTS 64

struct connection {
    int fd;
    int abort_fd;   /* a write to it ends the connection; negative unless the intake needs that */
    uint64_t flags; /* FUSE_* and INIT_*, as agreed */
    const struct intake *intake;
    const char *intake_note; /* why intake=auto chose that one, for people; else NULL */
};

/*
 * Answers the first request on `fd`, for the mount whose device number is `device`. Returns 0 or a
 * negative errno; either way, call connection_release().
 */
int handshake(struct connection *connection, int fd, dev_t device, const struct options *options,
              struct error *error);
void connection_release(struct connection *connection);
