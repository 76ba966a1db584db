#include "workloads/trace/script.h"

#include "base/files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* An event in the spool. Its two paths follow it. */
struct spooled {
    uint64_t line;
    uint64_t at_us;
    uint64_t numbers[2];
    uint32_t took_us;
    uint32_t thread;
    uint16_t mode;
    uint16_t action;
    uint16_t path_size;
    uint16_t other_size;
};

static const char *spool_directory(void)
{
    const char *directory = getenv("TMPDIR");

    return directory && *directory ? directory : "/var/tmp";
}

static int spool_failure(struct error *error)
{
    return fail_errno(error, errno ? -errno : -EIO, "cannot keep its events in %s; set TMPDIR",
                      spool_directory());
}

static int open_spool(struct script *script, struct error *error)
{
    struct path path;
    int fd;

    snprintf(path.text, sizeof(path.text), "%s/measfs-trace-XXXXXX", spool_directory());
    fd = mkostemp(path.text, O_CLOEXEC);
    if (fd >= 0 && unlink(path.text) == 0)
        script->spool = fdopen(fd, "w+");
    return script->spool ? 0 : close_after(fd, spool_failure(error));
}

static int keep_event(void *context, const struct trace_event *event, struct error *error)
{
    struct script *script = context;
    const struct spooled spooled = {
        .line = event->line,
        .at_us = event->at_us,
        .numbers = {event->numbers[0], event->numbers[1]},
        .took_us = (uint32_t)MIN(event->took_us, UINT32_MAX),
        .thread = event->thread,
        .mode = (uint16_t)event->numbers[2],
        .action = (uint16_t)event->action,
        .path_size = (uint16_t)strlen(event->path),
        .other_size = (uint16_t)strlen(event->other),
    };

    if (script->events++ == 0)
        script->first_us = event->at_us;
    script->last_us = MAX(script->last_us, event->at_us + spooled.took_us);
    fwrite_unlocked(&spooled, sizeof(spooled), 1, script->spool);
    fputs_unlocked(event->path, script->spool);
    fputs_unlocked(event->other, script->spool);
    return ferror(script->spool) ? spool_failure(error)
                                 : inventory_note(script->inventory, event, error);
}

static int read_trace(struct script *script, FILE *in, const char *format, struct error *error)
{
    struct trace_reader reader = {.visit = keep_event, .context = script, .format = format};
    int err = open_spool(script, error);

    script->inventory = inventory_new();
    if (!err && !script->inventory)
        err = fail(error, -ENOMEM, "out of memory");
    if (!err)
        err = trace_read(&reader, in, error);
    if (!err && fflush(script->spool) != 0)
        err = spool_failure(error);
    script->format = reader.format;
    script->dropped = reader.dropped;
    return err;
}

int script_load(struct script **out, const char *path, const char *format, struct error *error)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    FILE *in = is_stdin ? stdin : fopen(path, "re");
    struct script *script = in ? calloc(1, sizeof(*script)) : NULL;
    int err = script ? 0 : fail_errno(error, errno ? -errno : -ENOMEM, "%s", path);

    if (script) {
        snprintf(script->name, sizeof(script->name), "%s", is_stdin ? "standard input" : path);
        err = fail_in(error, read_trace(script, in, format, error), "%s", script->name);
    }
    if (in && !is_stdin)
        fclose(in);
    if (err)
        script_free(script);
    *out = err ? NULL : script;
    return err;
}

void script_free(void *script)
{
    struct script *known = script;

    if (known && known->spool)
        fclose(known->spool);
    if (known)
        inventory_free(known->inventory);
    free(known);
}

void script_rewind(struct script *script)
{
    rewind(script->spool);
}

static bool read_path(FILE *spool, char path[PATH_MAX], size_t size)
{
    if (size >= PATH_MAX)
        return false;
    path[size] = '\0';
    return fread(path, 1, size, spool) == size;
}

int script_next(struct script *script, struct trace_event *event)
{
    struct spooled spooled;

    if (fread_unlocked(&spooled, sizeof(spooled), 1, script->spool) != 1)
        return ferror(script->spool) ? -EIO : 0;
    event->action = spooled.action;
    event->line = spooled.line;
    event->at_us = spooled.at_us;
    event->took_us = spooled.took_us;
    event->thread = spooled.thread;
    event->numbers[0] = spooled.numbers[0];
    event->numbers[1] = spooled.numbers[1];
    event->numbers[2] = spooled.mode;
    return read_path(script->spool, event->path, spooled.path_size) &&
                   read_path(script->spool, event->other, spooled.other_size)
               ? 1
               : -EIO;
}
