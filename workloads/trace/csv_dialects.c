/* The CSV block traces of MSR Cambridge and of Alibaba. Each device becomes one file. */
#include "base/text.h"
#include "workloads/trace/dialect.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MAX_COLUMNS       64
#define MAX_HEADING_BYTES 4096
#define SEPARATORS        ",;\t"

/* Both formats have this column, and no request has this word, so it marks a heading. */
#define HEADING_MARK "offset"

/* MSR's times are Windows's, in units of 100 ns. */
#define MSR_TICKS_PER_US 10

/* In the order that a file without a heading has them. */
struct columns {
    const char *trace;
    size_t count;
    const char *names[CSV_FIELDS];
};

static const struct columns msr_columns = {
    "an MSR trace",
    7,
    {"Timestamp", "Hostname", "DiskNumber", "Type", "Offset", "Size", "ResponseTime"}};
static const struct columns alibaba_columns = {
    "an Alibaba trace", 5, {"device_id", "opcode", "offset", "length", "timestamp"}};

/* Those past the count are empty. */
struct fields {
    size_t count;
    const char *at[MAX_COLUMNS];
};

/* Ends the field at `*rest` and moves on, to NULL after the last. `separators` narrows to one. */
static char *cut_field(char **rest, char separators[sizeof(SEPARATORS)])
{
    char *field = *rest, *end = field;

    for (bool is_quoted = false; *end && (is_quoted || !strchr(separators, *end)); end++)
        is_quoted ^= *end == '"';
    *rest = *end ? end + 1 : NULL;
    if (*end)
        snprintf(separators, sizeof(SEPARATORS), "%c", *end);
    for (*end = '\0', field += strspn(field, " \""); end > field && strchr(" \"", end[-1]); end--)
        end[-1] = '\0';
    return field;
}

/* A spreadsheet may put quotes around a field, and in some languages semicolons between them. */
static struct fields csv_fields(char *line)
{
    char separators[] = SEPARATORS;
    struct fields fields = {0};

    for (size_t i = 0; i < MAX_COLUMNS; i++) {
        fields.at[i] = line ? cut_field(&line, separators) : "";
        fields.count = *fields.at[i] ? i + 1 : fields.count;
    }
    return fields;
}

/* The count of the fields if none has this name. */
static size_t place_of(const struct fields *fields, const char *name)
{
    size_t place = 0;

    while (place < fields->count && strcasecmp(fields->at[place], name) != 0)
        place++;
    return place;
}

/* Files that were joined have several, but a further column of a request may hold any word. */
static bool is_heading(const struct fields *fields)
{
    return place_of(fields, HEADING_MARK) < fields->count &&
           place_of(fields, "timestamp") < fields->count;
}

bool is_csv_heading(const char *line)
{
    char copy[MAX_HEADING_BYTES];
    struct fields fields;

    snprintf(copy, sizeof(copy), "%s", line);
    fields = csv_fields(copy);
    return is_heading(&fields);
}

/* A heading is this format's if it has most of its names, and a request if it has their number. */
static bool begins_with(const struct columns *columns, const char *line)
{
    char copy[MAX_HEADING_BYTES];
    struct fields fields;
    size_t named = 0;

    snprintf(copy, sizeof(copy), "%s", line);
    fields = csv_fields(copy);
    for (size_t i = 0; i < columns->count; i++)
        named += place_of(&fields, columns->names[i]) < fields.count;
    return place_of(&fields, HEADING_MARK) < fields.count ? 2 * named > columns->count
                                                          : fields.count == columns->count;
}

static int read_heading(struct reading *reading, const struct columns *columns,
                        const struct fields *fields, struct error *error)
{
    reading->block.has_heading = true;
    for (size_t i = 0; i < columns->count; i++) {
        reading->block.places[i] = place_of(fields, columns->names[i]);
        if (reading->block.places[i] == fields->count)
            return fail(error, -EINVAL, "the heading lacks the column %s, which %s has",
                        columns->names[i], columns->trace);
    }
    return 0;
}

/* Yields a request's fields in the columns' order. Returns 1, 0 for another line, or -EINVAL. */
static int read_row(struct reading *reading, const struct columns *columns, char *line,
                    const char *row[CSV_FIELDS], struct error *error)
{
    const struct fields fields = csv_fields(line);

    for (size_t i = 0; i < CSV_FIELDS; i++)
        row[i] = fields.at[reading->block.has_heading ? reading->block.places[i] : i];
    if (fields.count == 0)
        return 0;
    if (is_heading(&fields))
        return read_heading(reading, columns, &fields, error);
    if (!reading->block.has_heading && fields.count != columns->count)
        return fail(error, -EINVAL,
                    "expected the %zu fields of %s, or a heading that names them, but found %zu",
                    columns->count, columns->trace, fields.count);
    return 1;
}

/* Takes "R", "Read", "W" or "Write", in any case, and then the offset and the length in bytes. */
static int read_transfer(const char *const fields[3], struct trace_event *event,
                         struct error *error)
{
    const bool reads = strcasecmp(fields[0], "r") == 0 || strcasecmp(fields[0], "read") == 0;
    int err;

    if (!reads && strcasecmp(fields[0], "w") != 0 && strcasecmp(fields[0], "write") != 0)
        return fail(error, -EINVAL, "a request should be a read or a write, not '%.80s'",
                    fields[0]);
    event->action = reads ? TRACE_READ : TRACE_WRITE;
    event->is_on_device = true;
    err = read_number(fields[1], "the offset", MAX_OFFSET, &event->numbers[0], error);
    return err ? err : read_number(fields[2], "the length", MAX_LENGTH, &event->numbers[1], error);
}

static bool begins_msr(const char *line)
{
    return begins_with(&msr_columns, line);
}

/* The trace names no threads. Requests that overlapped get different streams, as few as will do. */
static uint32_t msr_stream(struct reading *reading)
{
    const struct trace_event *event = &reading->event;
    uint64_t *free_at_us = reading->block.free_at_us;
    uint32_t chosen = 0;

    for (uint32_t i = 1; i < MSR_STREAMS && free_at_us[chosen] > event->at_us; i++)
        chosen = free_at_us[i] < free_at_us[chosen] ? i : chosen;
    free_at_us[chosen] = event->at_us + event->took_us;
    return chosen;
}

static int parse_msr(struct reading *reading, char *line, struct error *error)
{
    struct trace_event *event = &reading->event;
    uint64_t time = 0, disk = 0, took = 0;
    const char *row[CSV_FIELDS];
    const int found = read_row(reading, &msr_columns, line, row, error);
    const char *host = row[1];

    if (found <= 0)
        return found;
    if (!*host || strlen(host) > 64 || strchr(host, '/'))
        return fail(error, -EINVAL, "a host's name should be 1 to 64 bytes without a slash");
    if (read_number(row[0], "the timestamp", INT64_MAX, &time, error) ||
        read_number(row[2], "the disk", UINT32_MAX, &disk, error) ||
        read_transfer(&row[3], event, error) ||
        read_number(row[6], "the response time", MAX_US, &took, error))
        return -EINVAL;
    event->at_us = MIN(since_origin(reading, time) / MSR_TICKS_PER_US, MAX_US);
    event->took_us = took / MSR_TICKS_PER_US;
    event->thread = msr_stream(reading);
    snprintf(event->path, sizeof(event->path), "device-%s-%ju", host, (uintmax_t)disk);
    return 1;
}

const struct dialect msr_dialect = {"msr", begins_msr, parse_msr};

static bool begins_alibaba(const char *line)
{
    return begins_with(&alibaba_columns, line);
}

/* The trace does not say what overlapped on one device. */
static int parse_alibaba(struct reading *reading, char *line, struct error *error)
{
    struct trace_event *event = &reading->event;
    uint64_t device = 0, time = 0;
    const char *row[CSV_FIELDS];
    const int found = read_row(reading, &alibaba_columns, line, row, error);

    if (found <= 0)
        return found;
    if (read_number(row[0], "the device", UINT32_MAX, &device, error) ||
        read_transfer(&row[1], event, error) ||
        read_number(row[4], "the timestamp", MAX_US, &time, error))
        return -EINVAL;
    event->at_us = since_origin(reading, time);
    event->thread = (uint32_t)device;
    snprintf(event->path, sizeof(event->path), "device-%ju", (uintmax_t)device);
    return 1;
}

const struct dialect alibaba_dialect = {"alibaba", begins_alibaba, parse_alibaba};
