/* The text that blkparse makes of a block trace. Each device becomes one file. */
#include "base/hash.h"
#include "base/text.h"
#include "workloads/trace/dialect.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define SECTOR_BYTES 512
#define MAX_FIELDS   12

/* Those past the count are empty. */
struct fields {
    size_t count;
    const char *at[MAX_FIELDS];
};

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

/*
 * After the events come sums for each CPU and each device, under headings like "CPU0 (sda):". With
 * the option -s, those for each process come first, under headings like "fio (4711)".
 */
static bool is_summary_heading(const char *line)
{
    const char *bracket = strrchr(line, '(');
    const char *end = bracket ? strchr(bracket, ')') : NULL;

    return end && (strcmp(end, "):") == 0 || (!end[1] && isdigit((unsigned char)bracket[1])));
}

/*
 * The flags are an optional F for a flush before the request, then R, W, D for a discard or N for
 * none of those, then an F if the request itself is to be durable, and further letters. Returns 1,
 * 0 for nothing to play, or -EINVAL.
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
    event->flushes_after = sectors && kind == 'W' && flags[(*flags == 'F') + 1] == 'F';
    event->action = !sectors      ? TRACE_FDATASYNC
                    : kind == 'R' ? TRACE_READ
                    : kind == 'W' ? TRACE_WRITE
                                  : TRACE_FALLOCATE;
    return sectors ? kind == 'R' || kind == 'W' || kind == 'D' : *flags == 'F';
}

/*
 * A request appears once for each step of its way, and is played where it was queued (Q). Some
 * traces keep only the issues to the driver (D) or the completions (C), so each of those counts
 * until a step before it has been seen on the device.
 */
static bool is_played_step(struct reading *reading, const char *name, const char *action)
{
    static const char steps[] = "CDQ";
    const char *step = action[1] ? NULL : strchr(steps, action[0]);
    const uint64_t hash = hash_bytes(EMPTY_HASH, name, strlen(name));
    struct device_step *device = reading->block.steps;

    while (device->name_hash && device->name_hash != hash &&
           device < &reading->block.steps[STEPPED_DEVICES - 1])
        device++;
    if (!step || step - steps < device->played)
        return false;
    *device = (struct device_step){hash, (int)(step - steps)};
    return true;
}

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
    if (!is_played_step(reading, fields.at[DEVICE], fields.at[ACTION]))
        return 0;
    event->at_us = since_origin(reading, (uint64_t)llround(seconds * 1e6));
    event->thread = (uint32_t)pid;
    snprintf(event->path, sizeof(event->path), "device-%s", fields.at[DEVICE]);
    *strchr(event->path, ',') = '-';
    return read_block_request(&fields, event, error);
}

const struct dialect blkparse_dialect = {"blkparse", begins_blkparse, parse_blkparse};
