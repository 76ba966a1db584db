/* A progress bar on standard error, by bytes and files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool is_shown;
    bool is_terminal;
    bool is_on_screen;
    uint64_t total_files;
    uint64_t total_bytes;
    uint64_t files;
    uint64_t bytes;
    uint64_t drawn_at_ns;
};

/* Shown on a terminal, and elsewhere only if `forced`. Add to the totals before advancing. */
void progress_init(struct progress *progress, bool forced);
void progress_advance(struct progress *progress, uint64_t files, uint64_t bytes);

/* Makes room for another message, and is due at the end. */
void progress_clear(struct progress *progress);
