#include "base/status.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PAUSE_NS (NS_PER_S / 10)

/* A line that wraps could not be redrawn. */
#define NO_WRAPPING "\033[?7l"
#define WRAPPING    "\033[?7h"
#define ERASE_REST  "\033[K"

void status_show(struct status_line *line, const char *format, ...)
{
    const uint64_t now = monotonic_ns();
    char text[256], *printable;
    va_list args;

    if (now - line->drawn_at_ns < PAUSE_NS || !isatty(STDERR_FILENO))
        return;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    printable = text_printable(text);
    fprintf(stderr, "\r" NO_WRAPPING "%s" ERASE_REST WRAPPING, printable ? printable : "");
    free(printable);
    *line = (struct status_line){true, now};
}

void status_clear(struct status_line *line)
{
    if (line->is_on_screen)
        fputs("\r" ERASE_REST, stderr);
    *line = (struct status_line){0};
}
