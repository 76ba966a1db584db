/* What measfs top shows. */
#pragma once

#include "cli/common/ranked.h"

struct view {
    const struct prof_snapshot *snapshot;
    const struct trial_outcome *trial; /* the latest, also if it came before the snapshot */
    const json_t *slow;                /* the requests of slow.json; NULL if they may not be read */
    bool is_total;                     /* since the last reset, as opposed to one interval */
    enum prof_layer layer;             /* of the histogram */
    unsigned op;                       /* the selected one; 0 follows the busiest */
    struct ranked_watch recent, total; /* of one interval, and since the last reset */
};

/* Fills the terminal, whatever its size, then obeys a key if one comes in time. False for q. */
bool view_show(struct view *view, int wait_ms);
