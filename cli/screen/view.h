/* What measfs top shows. */
#pragma once

#include "prof/snapshot.h"

struct view {
    const struct prof_snapshot *snapshot;
    const json_t *slow;    /* the requests of slow.json; NULL if they may not be read */
    bool is_total;         /* since the last reset, as opposed to one interval */
    enum prof_layer layer; /* of the histogram */
    unsigned op;           /* the selected one; 0 follows the busiest */
};

/* Selects the operation above or below. */
void view_step(struct view *view, int rows);

/* Fills the terminal, whatever its size. */
void view_draw(const struct view *view);
