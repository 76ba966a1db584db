/* One line of progress on standard error, which is redrawn in place. Only a terminal gets it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* All zero at first. */
struct status_line {
    bool is_on_screen;
    uint64_t drawn_at_ns;
};

/* Draws at most ten times a second. What does not fit the terminal is cut off. */
void status_show(struct status_line *line, const char *format, ...) PRINTF_LIKE(2);

/* Makes room for another message, and is due at the end. */
void status_clear(struct status_line *line);
