/*
 * Traces of block devices: blkparse's text, and the CSV files of MSR Cambridge and of Alibaba. Each
 * device becomes one file.
 */
#include "base/text.h"
#include "workloads/trace/dialect.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define SECTOR_BYTES   512
#define MAX_FIELDS     12
#define MSR_FIELDS     7
#define ALIBABA_FIELDS 5

/* MSR's times are Windows's, in units of 100 ns. */
#define MSR_TICKS_PER_US 10

/* Those past the count are empty. */
struct fields {
    size_t count;
    const char *at[MAX_FIELDS];
};

/* A spreadsheet may put quotes around a field, and in some languages semicolons between them. */
static struct fields csv_fields(char *line)
{
    struct fields fields = {0};

    for (size_t i = 0; i < MAX_FIELDS; i++) {
        char *field = strsep(&line, ",;\t"), *end;

        fields.at[i] = "";
        if (!field)
            continue;
        field += strspn(field, " \"");
        for (end = field + strlen(field); end > field && strchr(" \"", end[-1]); end--)
            end[-1] = '\0';
        fields.at[i] = field;
        fields.count = *field ? i + 1 : fields.count;
    }
    return fields;
}

static struct fields fields_of_copy(const char *line, char copy[256])
{
    snprintf(copy, 256, "%s", line);
    return csv_fields(copy);
}

static int read_number(const char *text, const char *what, uint64_t max, uint64_t *number,
                       struct error *error)
{
    return text_to_number(text, 0, max, number)
               ? 0
               : fail(error, -EINVAL, "%s should be a whole number up to %ju, not '%.80s'", what,
                      (uintmax_t)max, text);
}

/* The time since the first request. One that is a little out of order must not fall before it. */
static uint64_t since_origin(struct reading *reading, uint64_t time)
{
    if (!reading->has_begun)
        reading->block.origin = time;
    reading->has_begun = true;
    return time - MIN(time, reading->block.origin);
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

static bool is_heading(struct fields fields, const char *first_name)
{
    return strcasecmp(fields.at[0], first_name) == 0;
}

static bool begins_msr(const char *line)
{
    char copy[256];

    return fields_of_copy(line, copy).count == MSR_FIELDS;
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

/* Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime */
static int parse_msr(struct reading *reading, char *line, struct error *error)
{
    const struct fields fields = csv_fields(line);
    struct trace_event *event = &reading->event;
    const char *host = fields.at[1];
    uint64_t time = 0, disk = 0, took = 0;

    if (fields.count == 0 || is_heading(fields, "Timestamp"))
        return 0;
    if (fields.count != MSR_FIELDS)
        return fail(error, -EINVAL, "expected the 7 fields of an MSR trace, but found %zu",
                    fields.count);
    if (!*host || strlen(host) > 64 || strchr(host, '/'))
        return fail(error, -EINVAL, "a host's name should be 1 to 64 bytes without a slash");
    if (read_number(fields.at[0], "the timestamp", INT64_MAX, &time, error) ||
        read_number(fields.at[2], "the disk", UINT32_MAX, &disk, error) ||
        read_transfer(&fields.at[3], event, error) ||
        read_number(fields.at[6], "the response time", MAX_US, &took, error))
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
    char copy[256];

    return fields_of_copy(line, copy).count == ALIBABA_FIELDS;
}

/* device_id,opcode,offset,length,timestamp. It does not say what overlapped on one device. */
static int parse_alibaba(struct reading *reading, char *line, struct error *error)
{
    const struct fields fields = csv_fields(line);
    struct trace_event *event = &reading->event;
    uint64_t device = 0, time = 0;

    if (fields.count == 0 || is_heading(fields, "device_id"))
        return 0;
    if (fields.count != ALIBABA_FIELDS)
        return fail(error, -EINVAL, "expected the 5 fields of an Alibaba trace, but found %zu",
                    fields.count);
    if (read_number(fields.at[0], "the device", UINT32_MAX, &device, error) ||
        read_transfer(&fields.at[1], event, error) ||
        read_number(fields.at[4], "the timestamp", MAX_US, &time, error))
        return -EINVAL;
    event->at_us = since_origin(reading, time);
    event->thread = (uint32_t)device;
    snprintf(event->path, sizeof(event->path), "device-%ju", (uintmax_t)device);
    return 1;
}

const struct dialect alibaba_dialect = {"alibaba", begins_alibaba, parse_alibaba};

/* The columns of blkparse's default output. */
enum {
    DEVICE,
    CPU,
    SEQUENCE,
    SECONDS,
    PID,
    ACTION,
    FLAGS,
    SECTOR,
    PLUS,
    SECTORS,
};

static struct fields blank_fields(char *line)
{
    struct fields fields = {0};
    char *rest;

    for (size_t i = 0; i < MAX_FIELDS; i++) {
        const char *field = strtok_r(i ? NULL : line, BLANKS, &rest);

        fields.at[i] = field ? field : "";
        fields.count += field != NULL;
    }
    return fields;
}

/* Whether the line begins with a device's number, as in "8,0 ". */
static bool begins_with_device(const char *line)
{
    const size_t major = strspn(line, "0123456789");
    const size_t minor = major && line[major] == ',' ? strspn(line + major + 1, "0123456789") : 0;

    return minor && major + minor <= 16 && isblank((unsigned char)line[major + 1 + minor]);
}

static bool begins_blkparse(const char *line)
{
    return begins_with_device(line) || strncmp(line, "Input file ", strlen("Input file ")) == 0;
}

/* After the events come sums for each CPU and each device, under headings like "CPU0 (sda):". */
static bool is_summary_heading(const char *line)
{
    const size_t length = strlen(line);

    return length > 2 && strcmp(line + length - 2, "):") == 0;
}

/*
 * The flags are an optional F for a flush before the request, then R, W, D for a discard or N for
 * none of those, and then further letters. Returns 1, 0 for nothing to play, or -EINVAL.
 */
static int read_block_request(const struct fields *fields, struct trace_event *event,
                              struct error *error)
{
    const char *flags = fields->at[FLAGS], kind = flags[*flags == 'F'];
    const bool has_range = strcmp(fields->at[PLUS], "+") == 0;
    uint64_t sector = 0, sectors = 0;

    if (has_range &&
        (read_number(fields->at[SECTOR], "the sector", UINT64_MAX, &sector, error) ||
         read_number(fields->at[SECTORS], "the number of sectors",
                     kind == 'D' ? UINT32_MAX : MAX_LENGTH / SECTOR_BYTES, &sectors, error)))
        return -EINVAL;
    if (sectors && sector > MAX_OFFSET / SECTOR_BYTES)
        return fail(error, -EINVAL, "the sector lies beyond 1 PiB");
    if (!has_range && isdigit((unsigned char)*fields->at[SECTOR]) &&
        !strchr("([", *fields->at[PLUS]))
        return fail(error, -EINVAL, "expected SECTOR + COUNT, as blkparse prints by default");
    event->numbers[0] = sector * SECTOR_BYTES;
    event->numbers[1] = sectors * SECTOR_BYTES;
    event->numbers[2] = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    event->is_on_device = true;
    event->flushes_first = sectors && *flags == 'F';
    event->action = !sectors      ? TRACE_FDATASYNC
                    : kind == 'R' ? TRACE_READ
                    : kind == 'W' ? TRACE_WRITE
                                  : TRACE_FALLOCATE;
    return sectors ? kind == 'R' || kind == 'W' || kind == 'D' : *flags == 'F';
}

/*
 * A request appears once for each step of its way. It is played where it was queued (Q). Until the
 * first of those, an issue to the driver (D) counts, since some traces keep nothing else.
 */
static int parse_blkparse(struct reading *reading, char *line, struct error *error)
{
    struct trace_event *event = &reading->event;
    struct fields fields;
    uint64_t pid = 0;
    double seconds;

    if (!begins_with_device(line)) {
        reading->block.is_in_summary |= is_summary_heading(line);
        return reading->block.is_in_summary || begins_blkparse(line)
                   ? 0
                   : fail(error, -EINVAL, "expected a device such as 8,0, not '%.80s'", line);
    }
    reading->block.is_in_summary = false;
    fields = blank_fields(line);
    if (fields.count <= FLAGS ||
        !text_to_real(fields.at[SECONDS], 0, (double)MAX_US / 1e6, &seconds) ||
        !text_to_number(fields.at[PID], 0, UINT32_MAX, &pid))
        return fail(error, -EINVAL,
                    "expected a device, a CPU, a number, seconds, a pid, an action and its flags");
    reading->block.has_queue_events |= strcmp(fields.at[ACTION], "Q") == 0;
    if (strcmp(fields.at[ACTION], reading->block.has_queue_events ? "Q" : "D") != 0)
        return 0;
    event->at_us = since_origin(reading, (uint64_t)llround(seconds * 1e6));
    event->thread = (uint32_t)pid;
    snprintf(event->path, sizeof(event->path), "device-%s", fields.at[DEVICE]);
    *strchr(event->path, ',') = '-';
    return read_block_request(&fields, event, error);
}

const struct dialect blkparse_dialect = {"blkparse", begins_blkparse, parse_blkparse};
