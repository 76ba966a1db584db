/*
 * Cuts a trial's requests into slices, of which each two are a round. A slice is a number of
 * requests and not a stretch of time: slices of time would catch fewer of the very requests that a
 * rehearsal slows down, and so understate the cost for a program that works in phases.
 */
#pragma once

#include <stdint.h>

/* To make one, set the first three members and zero the rest. */
struct slicer {
    uint64_t slice_ns; /* how long a slice is meant to last on average */
    uint64_t quota;    /* the requests in each slice of the present round; at least 1 */
    uint64_t began_ns; /* of the present slice */

    uint64_t slice; /* the number of the present one, from 0 */
    uint64_t taken;
    double recent_requests; /* sums over the slices so far, in which older ones count for less */
    double recent_ns;
};

/* Puts a request into a slice. If it opens a new one, returns how long the last one was; else 0. */
uint64_t slicer_admit(struct slicer *slicer, uint64_t now_ns);
