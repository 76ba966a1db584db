/*
 * Measures the part of a request that the daemon cannot time: the caller's system call, the
 * kernel's queue and the wake-ups. That is what a caller sees of an echo, less what the daemon
 * does.
 */
#pragma once

#include <stdint.h>

#define CALIBRATION_READ_BYTES 4096
#define CALIBRATION_SAMPLES    256

/* A read's offset says which sample it is. */
#define CALIBRATION_ECHO_BYTES (CALIBRATION_READ_BYTES + CALIBRATION_SAMPLES)

struct calibration;

/* NULL without memory. */
struct calibration *calibration_new(void);
void calibration_free(struct calibration *calibration);

/* From the request loop: how long the daemon took for a read of the echo file. */
void calibration_note_echo(struct calibration *calibration, uint64_t offset, uint64_t ticks);

/* Needs the mount to be served. Returns the round trip in nanoseconds, or a negative errno. */
int64_t calibration_run(struct calibration *calibration, const char *echo_path);
