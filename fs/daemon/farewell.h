/*
 * How umount.measfs learns from the daemon that an unmount is durable. The kernel tells a FUSE
 * daemon of an unmount only afterwards, and waits for nothing.
 *
 * The two meet at an abstract socket that is named after the mount's device and source. The mount
 * itself would not do: it is gone when the answer is due, and root may not enter a user's mount.
 * The helper connects, unmounts, and shuts its side down. The daemon then sends one answer: at once
 * if the filesystem lives on elsewhere, and otherwise as the last thing that it does.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Further helpers get no answer, and sync the source themselves. */
#define MAX_FAREWELL_CALLERS 16

struct farewell_answer {
    int result; /* 0 if the data is durable; else a negative errno, which `error` explains */
    bool stays; /* the daemon goes on serving */
    /* The call was taken after the mount had gone, so it may be about a later one of that name. */
    bool is_doubtful;
    struct error error;
};

/* The daemon's side. It is for one thread. */
struct farewell {
    int listener;
    int events_fd; /* readable when farewell_attend() has something to do, or -1 */
    int callers[MAX_FAREWELL_CALLERS];
    size_t caller_count;
    bool has_unconfirmed_call;
};

#define NO_FAREWELL ((struct farewell){.listener = -1, .events_fd = -1})

int farewell_listen(struct farewell *farewell, dev_t device);

/* Deals with one event. Returns a caller who has now unmounted and wants an answer, or -1. */
int farewell_attend(struct farewell *farewell);

/* Says that the mount is still there, which proves that the calls taken so far are about it. */
void farewell_confirm_calls(struct farewell *farewell);

/* Frees the socket's name for the next mount of that device. Those who have called are kept. */
void farewell_stop_listening(struct farewell *farewell);

/* Both fill in `is_doubtful`, and hang up afterwards. */
void farewell_answer_one(struct farewell *farewell, int caller, struct farewell_answer *answer);
void farewell_answer_all(struct farewell *farewell, struct farewell_answer *answer);

/* The helper's side. */

/*
 * Returns a connection to the daemon, which has to run as `owner`, or a negative errno. `*daemon`
 * is 0 if its process cannot be seen from here.
 */
int farewell_call(dev_t device, const char *source, uid_t owner, pid_t *daemon);

/* Says that the unmount is done. -ETIMEDOUT after `timeout_ms`, unless that is -1. */
int farewell_await(int connection, int timeout_ms, struct farewell_answer *answer);
