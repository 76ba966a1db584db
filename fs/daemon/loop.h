/* The threads that serve requests. They start as they are needed, apart for each queue. */
#pragma once

#include "fs/mount/mount.h"

struct loop;

/* Call after the handshake. Returns 0 or a negative errno. */
int loop_start(struct mount *mount, struct loop **out);

/* Becomes readable when the filesystem is unmounted or the connection breaks. */
int loop_ended_fd(const struct loop *loop);

/* Serves what is queued, joins the threads and frees `loop`. Returns what broke it, or 0. */
int loop_finish(struct loop *loop);
