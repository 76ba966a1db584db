#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* `cause` may be empty, or the text of `error` itself. */
__attribute__((format(printf, 3, 0))) static void explain(struct error *error, const char *cause,
                                                          const char *format, va_list args)
{
    struct error result;
    size_t used;

    vsnprintf(result.text, sizeof(result.text), format, args);
    used = strlen(result.text);
    if (*cause)
        snprintf(result.text + used, sizeof(result.text) - used, ": %s", cause);
    *error = result;
}

int fail(struct error *error, int err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    explain(error, "", format, args);
    va_end(args);
    return err;
}

int fail_errno(struct error *error, int err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    explain(error, strerror(-err), format, args);
    va_end(args);
    return err;
}

int fail_in(struct error *error, int err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (err < 0)
        explain(error, error->text, format, args);
    va_end(args);
    return err;
}
