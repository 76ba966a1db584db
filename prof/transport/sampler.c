#include "prof/transport/sampler.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define KERNEL_MINOR_BITS 20

/* sampler.bpf.c, compiled. */
extern const unsigned char sampler_object[];
extern const size_t sampler_object_size;

struct sampler {
    struct bpf_object *object;
    struct bpf_link *links[3];
    struct sampler_state *state;
};

/* Where tracefs is not mounted, a mount that is attached nowhere serves and leaves no trace. */
static int open_tracefs(void)
{
    int fd = open("/sys/kernel/tracing/events/..", O_PATH | O_CLOEXEC);
    int context = fd < 0 ? fsopen("tracefs", FSOPEN_CLOEXEC) : -1;

    if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        fd = fsmount(context, FSMOUNT_CLOEXEC, 0);
    if (fd < 0)
        fd = -errno;
    if (context >= 0)
        close(context);
    return fd;
}

/* Returns the event's number, or -ENOENT unless it begins like struct sampler_event. */
static long find_event(int tracefs, const char *name)
{
    char path[64], format[4096];
    const char *id;
    ssize_t size;
    int fd;

    snprintf(path, sizeof(path), "events/fuse/%s/format", name);
    fd = openat(tracefs, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    size = read(fd, format, sizeof(format) - 1);
    close(fd);
    format[size > 0 ? size : 0] = '\0';
    id = strstr(format, "ID: ");
    if (!id || !strstr(format, " connection;\toffset:8;\tsize:4;") ||
        !strstr(format, " unique;\toffset:16;\tsize:8;"))
        return -ENOENT;
    return strtol(id + strlen("ID: "), NULL, 10);
}

static struct bpf_link *attach_to_event(const struct sampler *sampler, const char *program, long id)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof(event), .config = (__u64)id};
    int fd = (int)syscall(SYS_perf_event_open, &event, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
    struct bpf_link *link = NULL;

    if (fd >= 0)
        link = bpf_program__attach_perf_event(
            bpf_object__find_program_by_name(sampler->object, program), fd);
    /* The program runs all the same, and the kernel is spared counting each event. */
    if (link)
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
    else if (fd >= 0)
        close(fd);
    return link;
}

static int load(struct sampler *sampler, long send_id, long end_id)
{
    void *shared;
    int err;

    libbpf_set_print(NULL);
    sampler->object = bpf_object__open_mem(sampler_object, sampler_object_size, NULL);
    err = sampler->object ? bpf_object__load(sampler->object) : -errno;
    if (err)
        return err;
    shared = mmap(NULL, sizeof(*sampler->state), PROT_READ | PROT_WRITE, MAP_SHARED,
                  bpf_map__fd(bpf_object__next_map(sampler->object, NULL)), 0);
    if (shared == MAP_FAILED)
        return -errno;
    sampler->state = shared;
    sampler->links[0] = attach_to_event(sampler, "on_send", send_id);
    if (sampler->links[0])
        sampler->links[1] = attach_to_event(sampler, "on_end", end_id);
    if (sampler->links[1])
        sampler->links[2] =
            bpf_program__attach(bpf_object__find_program_by_name(sampler->object, "on_switch"));
    return sampler->links[2] ? 0 : -errno;
}

int sampler_start(dev_t device, struct sampler **out, struct error *error)
{
    const int tracefs = open_tracefs();
    const long send_id = tracefs < 0 ? tracefs : find_event(tracefs, "fuse_request_send");
    const long end_id = send_id < 0 ? send_id : find_event(tracefs, "fuse_request_end");
    struct sampler *sampler = end_id < 0 ? NULL : calloc(1, sizeof(*sampler));
    int err = end_id < 0 ? (int)end_id : -ENOMEM;

    if (tracefs >= 0)
        close(tracefs);
    if (sampler)
        err = load(sampler, send_id, end_id);
    if (sampler && sampler->state && !err) {
        sampler->state->connection = major(device) << KERNEL_MINOR_BITS | minor(device);
        *out = sampler;
        return 0;
    }
    sampler_stop(sampler);
    if (err == -EPERM || err == -EACCES)
        return fail(error, err, "tracing the kernel takes root");
    if (end_id < 0)
        return fail(error, err, "the kernel lacks the FUSE tracepoints");
    return fail(error, -EOPNOTSUPP, "the kernel refused the eBPF program (%s)", strerror(-err));
}

void sampler_stop(struct sampler *sampler)
{
    if (!sampler)
        return;
    for (size_t i = 0; i < sizeof(sampler->links) / sizeof(sampler->links[0]); i++)
        bpf_link__destroy(sampler->links[i]);
    if (sampler->state)
        munmap(sampler->state, sizeof(*sampler->state));
    bpf_object__close(sampler->object);
    free(sampler);
}

struct sampler_state *sampler_state(const struct sampler *sampler)
{
    return sampler->state;
}
