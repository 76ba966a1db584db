/* Holds backing transfers until the modelled device, if there is one, would have finished them. */
#pragma once

#include "fs/backing/engine.h"
#include "prof/verdict/device.h"

/* Puts a new, idle device in front of the source; NULL takes it away. Thread-safe. */
void gate_set_device(const struct device_profile *profile);

/* False if there is none. */
bool gate_get_device(struct device_profile *profile);

/* CLOCK_MONOTONIC for gate_hold(), or 0 if there is no device. */
uint64_t gate_enter(void);

/*
 * Call when transfers that began at `entered_ns` have really ended. Those on `direct_fd` bypass the
 * modelled host cache.
 */
void gate_hold(const struct transfer *batch, size_t count, int direct_fd, uint64_t entered_ns);
