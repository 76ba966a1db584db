#include "fs/device/model.h"

#include <math.h>
#include <sys/param.h>

#define PAGE UINT64_C(4096)

/* Files lie on a disk in the order of their inode numbers, this far apart. */
#define FILE_SPACING (UINT64_C(64) << 20)

void model_init(struct model *model, const struct device_profile *profile)
{
    *model = (struct model){.profile = *profile, .random = 1};
}

/* Seeded, so that the same transfers take the same time in every run. */
static double next_fraction(struct model *model)
{
    model->random = model->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(model->random >> 11) / 0x1p53;
}

static uint64_t address_of(const struct model *model, uint64_t file, uint64_t offset)
{
    const uint64_t capacity = (uint64_t)model->profile.capacity_bytes;

    return capacity ? (file * FILE_SPACING + offset) % capacity : 0;
}

/* Moves a head over the bytes, and returns the seek and rotation that reaching them takes. */
static double position(struct model *model, uint64_t *head, uint64_t file, uint64_t from,
                       uint64_t to)
{
    const uint64_t address = address_of(model, file, from);
    const uint64_t distance = MAX(address, *head) - MIN(address, *head);

    *head = address_of(model, file, to);
    if (distance == 0 && model->profile.capacity_bytes > 0)
        return 0;
    return device_seek_s(&model->profile, (double)distance) +
           device_revolution_s(&model->profile) * next_fraction(model);
}

static double *first_free_channel(struct model *model)
{
    double *first = model->channel_free_at;

    for (size_t i = 1; i < (size_t)model->profile.channels; i++)
        if (model->channel_free_at[i] < *first)
            first = &model->channel_free_at[i];
    return first;
}

/* Reads from the medium. Channels wait for their data side by side, and share the bandwidth. */
static struct model_mark fetch(struct model *model, uint64_t file, uint64_t from, uint64_t to,
                               bool is_streaming, double now, struct model_answer *answer)
{
    const double moving = device_transfer_s(&model->profile, false, (double)(to - from));
    const double access = position(model, &model->read_head, file, from, to) +
                          (is_streaming ? 0 : model->profile.read_latency_us / 1e6);
    const double busy = fmax((access + moving) / model->profile.channels, moving);
    double *channel = first_free_channel(model);
    const double found_at = fmax(now, *channel) + access;

    /* Bandwidth that is a quota, and not a wire, can be saved up for a burst. */
    model->bus_free_at =
        fmax(found_at - device_transfer_s(&model->profile, false, model->profile.burst_bytes),
             model->bus_free_at) +
        moving;
    *channel = fmax(model->bus_free_at, found_at);
    /* Reads go first, and the write cache empties that much later. */
    if (model->writes_done_at > now)
        model->writes_done_at += busy;
    answer->busy += busy;
    return (struct model_mark){to, *channel};
}

static void fetch_ahead(struct model *model, struct model_stream *stream, uint64_t to, double now,
                        struct model_answer *answer)
{
    stream->earlier = stream->ahead;
    stream->ahead = fetch(model, stream->file, stream->ahead.end, to, stream->ahead.ready_at > now,
                          now, answer);
}

static bool continues_run(const struct model_stream *stream, uint64_t from, uint64_t to)
{
    /* Several threads serve one reader's requests a little out of order. */
    const uint64_t slack = 2 * (to - from);

    return stream->ahead.end && from >= stream->run_start && from + slack >= stream->read_next &&
           from <= stream->read_next + (stream->read_next - stream->run_start > slack ? slack : 0);
}

/* Whether the read is the first of a run whose second came earlier. A disk would sort the two. */
static bool was_overtaken(const struct model_stream *stream, uint64_t from, uint64_t to, double now)
{
    return stream->ahead.ready_at > now && from < stream->run_start && to >= stream->run_start;
}

static void model_read(struct model *model, struct model_stream *stream, uint64_t from, uint64_t to,
                       uint64_t file_size, double now, struct model_answer *answer)
{
    const struct model_mark *mark;
    uint64_t window, wanted;

    if (was_overtaken(stream, from, to, now)) {
        const double moving = device_transfer_s(&model->profile, false, (double)(to - from));

        stream->run_start = from;
        model->bus_free_at += moving;
        stream->ahead.ready_at = fmax(stream->ahead.ready_at + moving, model->bus_free_at);
        answer->busy += moving;
        answer->done_at = stream->ahead.ready_at;
        return;
    }
    if (!continues_run(stream, from, to)) {
        stream->run_start = from;
        stream->read_next = to;
        stream->ahead = stream->earlier = fetch(model, stream->file, from, to, false, now, answer);
        answer->done_at = stream->ahead.ready_at;
        return;
    }
    if (to > stream->ahead.end)
        fetch_ahead(model, stream, to, now, answer);
    mark = to <= stream->earlier.end ? &stream->earlier : &stream->ahead;
    answer->done_at =
        mark->ready_at - device_transfer_s(&model->profile, false, (double)(mark->end - to));

    stream->read_next = MAX(stream->read_next, to);
    window = MIN((uint64_t)model->profile.read_ahead_bytes, 2 * (to - stream->run_start - PAGE));
    wanted = roundup(MIN(stream->read_next + window, file_size ? file_size : UINT64_MAX), PAGE);
    if (wanted > stream->ahead.end && stream->ahead.end <= stream->read_next + window / 2)
        fetch_ahead(model, stream, wanted, now, answer);
}

static bool was_just_written(const struct model *model, const struct model_stream *stream,
                             uint64_t from, uint64_t to)
{
    return from >= stream->write_start && to <= stream->write_next &&
           (double)(stream->write_next - from) <= model->profile.write_cache_bytes;
}

/* How much of the device's time it takes to put a write on the medium. */
static double write_cost(struct model *model, struct model_stream *stream, uint64_t from,
                         uint64_t to)
{
    const struct device_profile *profile = &model->profile;
    const bool continues = from >= stream->write_start && from <= stream->write_next &&
                           from + 4 * PAGE >= stream->write_next && stream->write_next;
    double moving, access;

    /* The few pages that it shares with the last write are still in the cache. */
    if (continues) {
        from = stream->write_next;
        to = MAX(to, from);
    } else {
        stream->write_start = from;
    }
    stream->write_next = to;
    moving = device_transfer_s(profile, true, (double)(to - from));
    access = position(model, &model->write_head, stream->file, from, to);
    /* The cache gathers a sequential run, and goes to it once for all that it holds. */
    if (continues)
        return moving + access * fmin((double)(to - from) / fmax(profile->write_cache_bytes, 1), 1);
    return fmax(moving + access, profile->write_iops > 0 ? 1 / profile->write_iops : 0);
}

static void model_write(struct model *model, struct model_stream *stream, uint64_t from,
                        uint64_t to, bool is_direct, double now, struct model_answer *answer)
{
    const struct device_profile *profile = &model->profile;
    const double cache_bytes =
        profile->write_cache_bytes + (is_direct ? 0 : profile->host_cache_bytes);
    double handed_over_at = now;

    /* A disk's link is much faster than its platter; for flash the link is the limit. */
    if (is_direct)
        handed_over_at += profile->write_latency_us / 1e6 +
                          (profile->rpm > 0 || profile->burst_bytes > 0
                               ? 0
                               : device_transfer_s(profile, true, (double)(to - from)));
    answer->busy = write_cost(model, stream, from, to);
    model->writes_done_at = fmax(model->writes_done_at, now) + answer->busy;
    model->needs_flush = true;
    answer->done_at =
        fmax(handed_over_at, model->writes_done_at - device_transfer_s(profile, true, cache_bytes));
}

/*
 * The cache above measfs holds content but no headers, so the model has to know that the one below
 * does. A new header reaches the device with the file's first content, and costs nothing by itself.
 */
static bool is_served_by_host(struct model *model, const struct model_transfer *transfer)
{
    uint64_t *cached = &model->cached_headers[transfer->file % MODEL_HEADERS];
    const bool was_cached = *cached == transfer->file;

    if (transfer->offset >= PAGE)
        return false;
    if (transfer->is_header)
        *cached = transfer->file;
    else if (was_cached && transfer->is_direct && transfer->action == MODEL_WRITE)
        *cached = 0;
    return transfer->is_header && (was_cached || transfer->action == MODEL_WRITE);
}

struct model_answer model_submit(struct model *model, const struct model_transfer *transfer,
                                 double now)
{
    struct model_stream *stream = &model->streams[transfer->file % MODEL_STREAMS];
    const uint64_t from = transfer->offset / PAGE * PAGE;
    const uint64_t to = roundup(transfer->offset + transfer->length, PAGE);
    struct model_answer answer = {.done_at = now};

    if (transfer->action == MODEL_FLUSH) {
        answer.busy = model->needs_flush ? model->profile.flush_us / 1e6 : 0;
        answer.done_at = model->writes_done_at = fmax(model->writes_done_at, now) + answer.busy;
        model->needs_flush = false;
        return answer;
    }
    if (is_served_by_host(model, transfer))
        return answer;
    if (stream->file != transfer->file)
        *stream = (struct model_stream){.file = transfer->file};
    if (transfer->action == MODEL_WRITE)
        model_write(model, stream, from, to, transfer->is_direct, now, &answer);
    else if (!was_just_written(model, stream, from, to))
        model_read(model, stream, from, to, transfer->file_size, now, &answer);
    answer.done_at = fmax(answer.done_at, now);
    return answer;
}
