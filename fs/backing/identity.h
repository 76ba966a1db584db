/*
 * Whom a thread of a root daemon acts for in the source. That decides who owns a new file, and
 * whether the filesystem's reserved blocks and quotas hold. Access stays root's: the kernel has
 * already checked the caller's, with supplementary groups that a request does not carry.
 */
#pragma once

#include "fs/request/request.h"

#define OWN_IDENTITY ((struct identity){0})

/*
 * Holds for the calling thread until the next call, and costs nothing if it holds already. Only
 * root may ask for another than its own. Returns the identity that held before. If the kernel
 * refuses, req->identity is the thread's own afterwards.
 */
struct identity identity_assume(struct request *req, struct identity wanted);

/* For a new thread, which has the identity of the one that started it. */
void identity_reset(struct request *req);
