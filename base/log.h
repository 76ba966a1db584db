/* Messages for people: on standard error, or in syslog once the daemon is in the background. */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <syslog.h>

void log_to_syslog(void);

/* One line, made printable. `priority` is syslog's. */
void log_line(int priority, const char *format, ...) PRINTF_LIKE(2);
void log_vline(int priority, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));
