/*
 * Measures the part of a request that the daemon cannot time: the caller's system call, the
 * kernel's queue and the wake-ups. That is what a caller sees of an echo, less what the daemon
 * does.
 */
#pragma once

#include "prof/transport/transport.h"

struct calibration;

/* NULL without memory. */
struct calibration *calibration_new(void);
void calibration_free(struct calibration *calibration);

/* From the request loop, for a read of the echo file. Its offset says which sample it is. */
void calibration_echo_replying(struct calibration *calibration, uint64_t unique, uint64_t received);
void calibration_echo_served(struct calibration *calibration, uint64_t offset, uint64_t ticks);

/* Needs the mount to be served. `kernel` may be NULL. Returns 0 or a negative errno. */
int calibration_run(struct calibration *calibration, const char *echo_path,
                    struct sampler_state *kernel, struct round_trip *trip);

/* Whether the kernel's samples could be matched with the echoes. */
bool calibration_was_sampled(const struct calibration *calibration);
