#include "workloads/load/fio_job.h"

#include "base/files.h"
#include "base/text.h"
#include "workloads/load/fio_places.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES (256 * KIB)
#define MAX_INCLUDES   32
#define MAX_LINE_BYTES 4096

/* fio cuts a longer one short, and would go by another name than was checked. */
#define MAX_HEADING_BYTES 256

/* A later option overrides an earlier one, so these close each section. */
#define ALWAYS "invalidate=0\npre_read=0\nunlink=0\ngroup_reporting=0\nunified_rw_reporting=0\n"

struct reading {
    struct fio_job *job;
    FILE *layout;
    FILE *run;
    FILE *cached;
    struct fio_section defaults;
    struct fio_section *section; /* NULL before the first heading */
    unsigned includes;
};

static int read_file(struct reading *reading, const char *path, struct error *error);

/* Passes a heading or an option on to every form of the job. `value` may be NULL. */
static void keep_line(struct reading *reading, const char *key, const char *value)
{
    FILE *const forms[] = {reading->layout, reading->run, reading->cached};

    for (size_t i = 0; i < COUNT_OF(forms); i++)
        fprintf(forms[i], "%s%s%s\n", key, value ? "=" : "", value ? value : "");
}

static void end_section(struct reading *reading)
{
    const struct fio_section *section = reading->section;

    if (!section || section == &reading->defaults)
        return;
    fprintf(reading->run, ALWAYS "description=%td\n", section - reading->job->sections);
    fprintf(reading->cached, ALWAYS "direct=0\nbuffered=1\ndescription=%td\n",
            section - reading->job->sections);
    /* Left to itself, fio only reserves a writer's file, and a reader of it would find holes. */
    fprintf(reading->layout, ALWAYS "startdelay=0\n%s%s",
            section->reads || section->names_its_files ? "create_on_open=0\n" : "",
            section->names_its_files ? "overwrite=1\n" : "");
}

static int begin_section(struct reading *reading, char *heading, struct error *error)
{
    const size_t length = strlen(heading);
    struct fio_job *job = reading->job;
    const char *name = heading + 1;

    if (heading[length - 1] != ']' || length > MAX_HEADING_BYTES)
        return fail(error, -EINVAL, "a heading ends with ] and has at most %d bytes, unlike %.80s",
                    MAX_HEADING_BYTES, heading);
    end_section(reading);
    keep_line(reading, heading, NULL);
    heading[length - 1] = '\0';
    reading->section = &reading->defaults;
    if (strncmp(name, "global", strlen("global")) == 0)
        return 0;
    if (job->section_count == FIO_MAX_SECTIONS)
        return fail(error, -E2BIG, "there are more than %d job sections", FIO_MAX_SECTIONS);
    reading->section = &job->sections[job->section_count++];
    *reading->section = reading->defaults;
    snprintf(reading->section->name, sizeof(reading->section->name), "%s", name);
    return fio_check_job_name(name, error);
}

static int read_time(const char *key, const char *value, double *ms, struct error *error)
{
    static const struct {
        const char *suffix;
        double ms;
    } units[] = {{"", 1e3},  {"us", 1e-3}, {"usec", 1e-3}, {"ms", 1},   {"msec", 1},
                 {"s", 1e3}, {"sec", 1e3}, {"m", 6e4},     {"h", 3.6e6}};
    char *suffix;
    const double number = (double)strtoull(value, &suffix, 10);

    for (size_t i = 0; suffix != value && i < COUNT_OF(units); i++) {
        if (strcasecmp(suffix, units[i].suffix) == 0) {
            *ms = number * units[i].ms;
            return 0;
        }
    }
    return fail(error, -EINVAL, "%s=%s: give one fixed time, such as 2s or 500ms", key, value);
}

static int read_option(struct fio_section *section, const char *key, const char *value,
                       struct error *error)
{
    if (IS_ONE_OF(key, "filename", "filename_format", "opendir")) {
        section->names_its_files = true;
    } else if (IS_ONE_OF(key, "rw", "readwrite")) {
        section->reads = strstr(value, "read") || strstr(value, "rw");
    } else if (IS_ONE_OF(key, "stonewall", "wait_for_previous")) {
        section->waits_for_all = strcmp(value, "0") != 0;
    } else if (IS_ONE_OF(key, "rate", "rate_iops", "thinktime")) {
        section->has_rate = strpbrk(value, "123456789$");
    } else if (IS_ONE_OF(key, "name")) {
        snprintf(section->name, sizeof(section->name), "%s", value);
    } else if (IS_ONE_OF(key, "wait_for")) {
        snprintf(section->waits_for, sizeof(section->waits_for), "%s", value);
    } else if (IS_ONE_OF(key, "startdelay")) {
        return read_time(key, value, &section->delay_ms, error);
    } else if (IS_ONE_OF(key, "runtime", "timeout")) {
        /* It only serves an estimate, so it may be a variable or an expression. */
        if (read_time(key, value, &section->runtime_ms, error) != 0)
            section->runtime_ms = 0;
    } else if (IS_ONE_OF(key, "ramp_time")) {
        return read_time(key, value, &section->ramp_ms, error);
    }
    return 0;
}

/* A relative name is found beside the file that has it. */
static int include(struct reading *reading, const char *from, const char *name, struct error *error)
{
    const char *slash = name[0] == '/' ? NULL : strrchr(from, '/');
    struct path path;

    if (++reading->includes > MAX_INCLUDES)
        return fail(error, -E2BIG, "more than %d files are included", MAX_INCLUDES);
    snprintf(path.text, sizeof(path.text), "%.*s%s", slash ? (int)(slash + 1 - from) : 0, from,
             name);
    return read_file(reading, path.text, error);
}

/* Cuts the blanks off both ends, in place. */
static char *trimmed(char *string)
{
    const struct text text = text_trimmed((struct text){string, strlen(string)});
    char *start = string + (text.bytes - string);

    start[text.size] = '\0';
    return start;
}

static int read_line(struct reading *reading, const char *path, struct text text,
                     struct error *error)
{
    char copy[MAX_LINE_BYTES + 1];
    const char *key, *value;
    char *line = copy;
    int err;

    if (text.size > MAX_LINE_BYTES)
        return fail(error, -E2BIG, "it is longer than %d bytes", MAX_LINE_BYTES);
    *(char *)mempcpy(copy, text.bytes, text.size) = '\0';
    copy[strcspn(copy, ";#")] = '\0';
    line = trimmed(line);
    if (!line[0])
        return 0;
    if (strncmp(line, "include", strlen("include")) == 0 &&
        isblank((unsigned char)line[strlen("include")]))
        return include(reading, path, trimmed(line + strlen("include")), error);
    if (line[0] == '[')
        return begin_section(reading, line, error);
    if (!reading->section)
        return fail(error, -EINVAL, "expected a heading such as [job], not %.80s", line);
    key = trimmed(strsep(&line, "="));
    value = line ? trimmed(line) : "";
    /* Without it, fio works in the side's own directory. */
    if (IS_ONE_OF(key, "directory"))
        return 0;
    keep_line(reading, key, line ? value : NULL);
    err = fio_check_option(key, value, error);
    return err ? err : read_option(reading->section, key, value, error);
}

static int read_file(struct reading *reading, const char *path, struct error *error)
{
    char *bytes = malloc(MAX_FILE_BYTES + 1);
    const int size = bytes ? (int)read_path_to_end(path, bytes, MAX_FILE_BYTES) : -ENOMEM;
    struct text rest, line;
    int err = size == -EFBIG ? fail(error, size, "it is larger than 256 KiB")
              : size < 0     ? fail(error, size, "%s", strerror(-size))
                             : text_from_bytes(&rest, bytes, (size_t)size, error);

    for (unsigned number = 1; !err && text_next_line(&rest, &line); number++)
        err = fail_in(error, read_line(reading, path, line, error), "line %u", number);
    free(bytes);
    return fail_in(error, err, "%s", path);
}

static bool is_written(FILE *stream)
{
    return stream && fclose(stream) == 0;
}

int fio_job_load(struct fio_job **out, const char *path, struct error *error)
{
    struct fio_job *job = calloc(1, sizeof(*job));
    size_t layout_size, run_size, cached_size;
    struct reading reading = {
        .job = job,
        .layout = job ? open_memstream(&job->layout_text, &layout_size) : NULL,
        .run = job ? open_memstream(&job->run_text, &run_size) : NULL,
        .cached = job ? open_memstream(&job->cached_text, &cached_size) : NULL,
        .defaults.reads = true};
    int err =
        reading.layout && reading.run && reading.cached ? read_file(&reading, path, error) : 0;
    bool is_whole;

    if (!err)
        end_section(&reading);
    is_whole = is_written(reading.layout);
    is_whole &= is_written(reading.cached);
    if (!is_written(reading.run) || !is_whole)
        err = fail(error, -ENOMEM, "out of memory");
    else if (!err && job->section_count == 0)
        err = fail(error, -EINVAL, "%s: it has no job section, such as [job]", path);
    if (err)
        fio_job_free(job);
    *out = err ? NULL : job;
    return err;
}

bool fio_states_its_pace(const void *job)
{
    const struct fio_job *own = job;

    for (size_t i = 0; i < own->section_count; i++)
        if (!own->sections[i].has_rate)
            return false;
    return true;
}

void fio_job_free(void *job)
{
    struct fio_job *own = job;

    if (own) {
        free(own->layout_text);
        free(own->run_text);
        free(own->cached_text);
    }
    free(own);
}
