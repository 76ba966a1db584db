#include "base/log.h"

#include "base/text.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool uses_syslog;

void log_to_syslog(void)
{
    openlog("measfs", LOG_PID, LOG_DAEMON);
    uses_syslog = true;
}

void log_vline(int priority, const char *format, va_list args)
{
    char *raw, *line;
    int length = vasprintf(&raw, format, args);

    if (length < 0)
        return;
    /* libfuse ends its messages with a newline. */
    if (length > 0 && raw[length - 1] == '\n')
        raw[length - 1] = '\0';
    line = text_printable(raw);
    if (line && uses_syslog)
        syslog(priority, "%s", line);
    else if (line)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
    free(line);
    free(raw);
}

void log_line(int priority, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_vline(priority, format, args);
    va_end(args);
}
