/* All that watches the requests of one mount. None of it changes what a request does. */
#pragma once

#include "fs/observe/profiler.h"
#include "fs/observe/senders.h"
#include "fs/observe/spool.h"
#include "fs/trial/trial.h"

struct observers {
    struct profiler profiler; /* the histograms, the rankings and the slowest requests */
    struct senders senders;
    struct spool trace; /* for measfs record: lines to replay, */
    struct spool times; /* and requests for a timeline */
    _Atomic uint64_t timed_requests;
    struct trial trial;
};

#define OBSERVERS_INITIALIZER                                                                      \
    {                                                                                              \
        .trace.lock = PTHREAD_MUTEX_INITIALIZER, .times.lock = PTHREAD_MUTEX_INITIALIZER,          \
        .trial.lock = PTHREAD_MUTEX_INITIALIZER                                                    \
    }
