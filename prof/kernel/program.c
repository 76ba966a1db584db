#include "prof/kernel/program.h"

#include "prof/kernel/filesystem.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The programs, compiled. */
extern const unsigned char sampler_object[], block_object[];
extern const size_t sampler_object_size, block_object_size;

struct program {
    struct bpf_object *object;
    struct bpf_link *links[PROGRAM_HOOKS];
    void *state;
    size_t state_size;
};

static int open_tracefs(void)
{
    const int fd = open("/sys/kernel/tracing/events/..", O_PATH | O_CLOEXEC);

    return fd >= 0 ? fd : open_unattached("tracefs");
}

/* Returns the event's number, or -ENOENT unless its records have these fields. */
static long find_event(int tracefs, const char *name, const char *const fields[EVENT_FIELDS])
{
    char path[64], format[8192];
    const char *id;
    ssize_t size;
    int fd;

    snprintf(path, sizeof(path), "events/%s/format", name);
    fd = openat(tracefs, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    size = read(fd, format, sizeof(format) - 1);
    close(fd);
    format[size > 0 ? size : 0] = '\0';
    id = strstr(format, "ID: ");
    for (size_t i = 0; i < EVENT_FIELDS && fields[i]; i++)
        id = strstr(format, fields[i]) ? id : NULL;
    return id ? strtol(id + strlen("ID: "), NULL, 10) : -ENOENT;
}

static int find_events(const struct program_order *order, long ids[PROGRAM_HOOKS])
{
    const int tracefs = open_tracefs();
    long result = tracefs;

    for (size_t i = 0; result >= 0 && i < PROGRAM_HOOKS; i++) {
        ids[i] =
            order->hooks[i].event ? find_event(tracefs, order->hooks[i].event, order->fields) : 0;
        result = order->hooks[i].is_optional ? 0 : ids[i];
    }
    if (tracefs >= 0)
        close(tracefs);
    return result < 0 ? (int)result : 0;
}

static struct bpf_link *attach_to_event(const struct bpf_program *function, long id)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof(event), .config = (__u64)id};
    int fd = (int)syscall(SYS_perf_event_open, &event, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
    struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(function, fd);

    /* The program runs all the same, and the kernel is spared counting each event. */
    if (link)
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
    else if (fd >= 0)
        close(fd);
    return link;
}

static int load(struct program *program, const struct program_order *order,
                const long ids[PROGRAM_HOOKS])
{
    void *shared;
    int err;

    libbpf_set_print(NULL);
    program->object = order->object == BLOCK_PROGRAM
                          ? bpf_object__open_mem(block_object, block_object_size, NULL)
                          : bpf_object__open_mem(sampler_object, sampler_object_size, NULL);
    err = program->object ? bpf_object__load(program->object) : -errno;
    if (err)
        return err;
    shared = mmap(NULL, order->state_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                  bpf_map__fd(bpf_object__next_map(program->object, NULL)), 0);
    if (shared == MAP_FAILED)
        return -errno;
    program->state = shared;
    program->state_size = order->state_size;
    for (size_t i = 0; i < PROGRAM_HOOKS && order->hooks[i].function; i++) {
        const struct bpf_program *function =
            bpf_object__find_program_by_name(program->object, order->hooks[i].function);

        if (ids[i] < 0)
            continue;
        program->links[i] = order->hooks[i].event ? attach_to_event(function, ids[i])
                                                  : bpf_program__attach(function);
        if (!program->links[i])
            return -errno;
    }
    return 0;
}

int program_start(const struct program_order *order, struct program **out, struct error *error)
{
    long ids[PROGRAM_HOOKS] = {0};
    const int missing = find_events(order, ids);
    struct program *program = missing ? NULL : calloc(1, sizeof(*program));
    const int err = program ? load(program, order, ids) : missing ? missing : -ENOMEM;

    if (!err) {
        *out = program;
        return 0;
    }
    program_stop(program);
    if (err == -EPERM || err == -EACCES)
        return fail(error, err, "tracing the kernel takes root");
    if (missing)
        return fail(error, err, "the kernel lacks the %s tracepoints", order->subject);
    return fail(error, -EOPNOTSUPP, "the kernel refused the eBPF program (%s)", strerror(-err));
}

void program_stop(struct program *program)
{
    if (!program)
        return;
    for (size_t i = 0; i < PROGRAM_HOOKS; i++)
        bpf_link__destroy(program->links[i]);
    if (program->state)
        munmap(program->state, program->state_size);
    bpf_object__close(program->object);
    free(program);
}

void *program_state(const struct program *program)
{
    return program->state;
}
