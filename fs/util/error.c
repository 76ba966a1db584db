#include "fs/util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int fail(struct error *error, int err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(error->text, sizeof(error->text), format, args);
    va_end(args);
    return err;
}

int fail_errno(struct error *error, int err, const char *format, ...)
{
    va_list args;
    size_t used;

    va_start(args, format);
    vsnprintf(error->text, sizeof(error->text), format, args);
    va_end(args);
    used = strlen(error->text);
    snprintf(error->text + used, sizeof(error->text) - used, ": %s", strerror(-err));
    return err;
}
