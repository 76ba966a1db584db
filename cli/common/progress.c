#include "cli/common/progress.h"

#include "base/clock.h"
#include "base/units.h"

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define BAR_WIDTH 24

/* Opening and syncing a file takes about as long as converting this much of one. */
#define BYTES_PER_FILE 262144.0

void progress_init(struct progress *progress, bool forced)
{
    const bool is_terminal = isatty(STDERR_FILENO);

    *progress = (struct progress){.is_shown = forced || is_terminal, .is_terminal = is_terminal};
}

static double work(uint64_t files, uint64_t bytes)
{
    return (double)files * BYTES_PER_FILE + (double)bytes;
}

void progress_advance(struct progress *progress, uint64_t files, uint64_t bytes)
{
    const uint64_t pause_ns = progress->is_terminal ? NS_PER_S / 10 : NS_PER_S;
    const uint64_t now = monotonic_ns();
    const double total = work(progress->total_files, progress->total_bytes);
    double done;

    progress->files += files;
    progress->bytes += bytes;
    if (!progress->is_shown || total <= 0 ||
        (now - progress->drawn_at_ns < pause_ns && progress->files != progress->total_files))
        return;
    progress->drawn_at_ns = now;
    done = MIN(work(progress->files, progress->bytes) / total, 1.0);
    fprintf(stderr, "%s[%-*.*s] %3d%%  %ju/%ju files  %s/%s%s", progress->is_terminal ? "\r" : "",
            BAR_WIDTH, (int)(done * BAR_WIDTH), "########################", (int)(done * 100),
            (uintmax_t)progress->files, (uintmax_t)progress->total_files,
            format_bytes(progress->bytes).text, format_bytes(progress->total_bytes).text,
            progress->is_terminal ? "\033[K" : "\n");
    progress->is_on_screen = progress->is_terminal;
}

void progress_clear(struct progress *progress)
{
    if (progress->is_on_screen)
        fputs("\r\033[K", stderr);
    progress->is_on_screen = false;
}
