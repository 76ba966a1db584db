#include "prof/below/stack.h"

#include "base/text.h"
#include "prof/below/mapper.h"

#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct line {
    char text[PATH_MAX];
};

/* One line of mountinfo. Its paths have blanks and backslashes as octal escapes. */
struct mount_line {
    struct line device; /* MAJOR:MINOR */
    struct line point;
    struct line type;
    struct line source;
};

/* Layers that are yet to be looked at: the last is the next. */
struct pending {
    unsigned depth;
    bool is_file;
    struct line name; /* a file's path, or a device's name */
};

struct search {
    struct stack *stack;
    const char *system;
    size_t count;
    struct pending pending[STACK_LAYERS];
};

static const struct {
    const char *name;
    const char *words;
} kinds[LAYER_KINDS] = {
    [LAYER_FILESYSTEM] = {"filesystem", "filesystem"},
    [LAYER_PARTITION] = {"partition", "partition"},
    [LAYER_LOOP] = {"loop", "loop device"},
    [LAYER_DEVICE_MAPPER] = {"device-mapper", "device-mapper"},
    [LAYER_RAID] = {"raid", "RAID"},
    [LAYER_DISK] = {"disk", "disk"},
};

bool is_nfs(const char *type)
{
    return strcmp(type, "nfs") == 0 || strcmp(type, "nfs4") == 0;
}

const char *layer_kind_name(enum layer_kind kind)
{
    return kinds[kind].name;
}

PRINTF_LIKE(1) static struct line line_of(const char *format, ...)
{
    struct line line;
    va_list args;

    va_start(args, format);
    vsnprintf(line.text, sizeof(line.text), format, args);
    va_end(args);
    return line;
}

static struct line unescaped(const char *text)
{
    struct line line;
    char *to = line.text;

    for (; *text; to++) {
        const bool is_escape = text[0] == '\\' && strspn(text + 1, "01234567") >= 3;

        *to =
            (char)(is_escape ? strtol((char[]){text[1], text[2], text[3], '\0'}, NULL, 8) : *text);
        text += is_escape ? 4 : 1;
    }
    *to = '\0';
    return line;
}

/* The deepest mount above `path` and, of those on one point, the latest. */
static bool find_mount(const char *system, const char *path, struct mount_line *found)
{
    FILE *in = fopen(line_of("%s/proc/self/mountinfo", system).text, "re");
    struct mount_line mount;
    size_t room = 0;
    char *text = NULL;

    found->point.text[0] = '\0';
    while (in && getline(&text, &room, in) > 0) {
        const char *rest = strstr(text, " - ");

        mount.source.text[0] = '\0';
        if (rest &&
            sscanf(text, "%*s %*s %4095s %*s %4095s", mount.device.text, mount.point.text) == 2 &&
            sscanf(rest, " - %4095s %4095s", mount.type.text, mount.source.text) >= 1 &&
            strlen(mount.point.text) >= strlen(found->point.text) &&
            path_is_within(path, unescaped(mount.point.text).text))
            *found = mount;
    }
    free(text);
    if (in)
        fclose(in);
    return found->point.text[0];
}

void stack_mount_point(const char *system, const char *directory, char point[PATH_MAX])
{
    struct mount_line mount;

    find_mount(system, directory, &mount);
    memcpy(point, mount.point.text, strlen(mount.point.text) + 1);
}

/* A subvolume or a bind mount shows only a part of its filesystem. */
static bool is_only_mount_of_all(const struct mount_line *mount)
{
    FILE *in = fopen("/proc/self/mountinfo", "re");
    size_t room = 0, mounts = 0, whole_mounts = 0;
    char *text = NULL, device[32], root[3];

    while (in && getline(&text, &room, in) > 0) {
        if (sscanf(text, "%*s %*s %31s %2s", device, root) == 2 &&
            strcmp(device, mount->device.text) == 0) {
            mounts++;
            whole_mounts += strcmp(root, "/") == 0;
        }
    }
    free(text);
    if (in)
        fclose(in);
    return mounts == 1 && whole_mounts == 1;
}

void stack_volume_names(struct volume_names *names, const char *directory)
{
    struct mount_line mount = {0};
    struct stack stack;
    size_t top;

    find_mount("", directory, &mount);
    stack_discover(&stack, "", directory);
    top = stack_top_device(&stack);
    names->holds_more = strcmp(mount.point.text, "/") == 0 || !is_only_mount_of_all(&mount);
    snprintf(names->mount_point, PATH_MAX, "%s", unescaped(mount.point.text).text);
    snprintf(names->device, PATH_MAX, "%s",
             top < stack.count ? unescaped(mount.source.text).text : "");
    /* The kernel calls the device that it booted from /dev/root, which does not exist. */
    if (top < stack.count && (names->device[0] != '/' || access(names->device, F_OK) != 0))
        snprintf(names->device, PATH_MAX, "/dev/%s", stack.layers[top].name);
}

/* One of a block device's files in /sys, trimmed; empty if there is none. */
static struct line attribute(const struct search *search, const char *device, const char *name)
{
    const int fd = open(line_of("%s/sys/class/block/%s/%s", search->system, device, name).text,
                        O_RDONLY | O_CLOEXEC);
    char bytes[PATH_MAX];
    const ssize_t size = fd < 0 ? 0 : read(fd, bytes, sizeof(bytes));
    const struct text text = text_trimmed((struct text){bytes, size > 0 ? (size_t)size : 0});

    if (fd >= 0)
        close(fd);
    return line_of("%.*s", (int)text.size, text.bytes);
}

static void copy_printable(char *into, size_t size, const char *text)
{
    char *printable = text_as_data(text);

    snprintf(into, size, "%.*s", printable ? (int)text_fitting(printable, size - 1) : 0,
             printable ? printable : "");
    free(printable);
}

static struct stack_layer *add_layer(struct stack *stack, enum layer_kind kind, unsigned depth,
                                     const char *name, const char *role, const char *detail)
{
    struct stack_layer *layer = &stack->layers[stack->count++];

    *layer = (struct stack_layer){.kind = kind, .depth = depth};
    copy_printable(layer->name, sizeof(layer->name), name);
    copy_printable(layer->role, sizeof(layer->role), role);
    copy_printable(layer->detail, sizeof(layer->detail), detail);
    return layer;
}

static void look_later(struct search *search, unsigned depth, bool is_file, const char *name)
{
    if (search->count == STACK_LAYERS)
        search->stack->is_cut_short = true;
    else
        search->pending[search->count++] = (struct pending){depth, is_file, line_of("%s", name)};
}

/* The devices to which the paths that match lead. */
static void look_later_at_links(struct search *search, unsigned depth, const char *pattern)
{
    glob_t found = {0};

    glob(line_of("%s%s", search->system, pattern).text, 0, NULL, &found);
    for (size_t i = found.gl_pathc; i > 0; i--) {
        char path[PATH_MAX];

        if (realpath(found.gl_pathv[i - 1], path))
            look_later(search, depth, false, basename(path));
    }
    globfree(&found);
}

/* btrfs has a device number of its own, and may lie on more devices than the one it is known by. */
static void look_under_btrfs(struct search *search, unsigned depth, const char *source)
{
    char path[PATH_MAX];
    glob_t found = {0};

    if (!realpath(line_of("%s%s", search->system, source).text, path))
        snprintf(path, sizeof(path), "%s", source);
    glob(line_of("%s/sys/fs/btrfs/*/devices/%s", search->system, basename(path)).text, 0, NULL,
         &found);
    if (found.gl_pathc) {
        *strrchr(found.gl_pathv[0], '/') = '\0';
        look_later_at_links(search, depth,
                            line_of("%s/*", found.gl_pathv[0] + strlen(search->system)).text);
    }
    globfree(&found);
}

/* Only a filesystem on a device is asked, because another might have to ask its server. */
static bool has_fscrypt_policy(const struct search *search, const struct mount_line *mount,
                               const char *path)
{
    struct statx attr;

    return strncmp(mount->device.text, "0:", 2) != 0 &&
           statx(AT_FDCWD, line_of("%s%s", search->system, path).text, AT_STATX_DONT_SYNC, 0,
                 &attr) == 0 &&
           (attr.stx_attributes & STATX_ATTR_ENCRYPTED);
}

static void look_at_filesystem(struct search *search, const struct pending *file)
{
    struct mount_line mount;
    struct line source;

    if (!find_mount(search->system, file->name.text, &mount))
        return;
    source = unescaped(mount.source.text);
    add_layer(search->stack, LAYER_FILESYSTEM, file->depth, mount.type.text,
              has_fscrypt_policy(search, &mount, file->name.text) ? ROLE_FSCRYPT
              : is_nfs(mount.type.text)                           ? source.text
                                                                  : "",
              line_of("%s at %s", source.text, unescaped(mount.point.text).text).text);
    if (strcmp(mount.type.text, "btrfs") == 0)
        look_under_btrfs(search, file->depth + 1, source.text);
    else
        look_later_at_links(search, file->depth + 1,
                            line_of("/sys/dev/block/%s", mount.device.text).text);
}

static dev_t number_of(const struct search *search, const char *device)
{
    const struct line number = attribute(search, device, "dev");
    char *colon;
    const unsigned long major = strtoul(number.text, &colon, 10);

    return *colon ? makedev((unsigned)major, (unsigned)strtoul(colon + 1, NULL, 10)) : 0;
}

static void look_at_device(struct search *search, const struct pending *device)
{
    const char *name = device->name.text;
    const dev_t number = number_of(search, name);
    const unsigned below = device->depth + 1;
    enum layer_kind kind = LAYER_DISK;
    struct line detail = {""}, role = {""};
    struct stack_layer *layer;

    if (attribute(search, name, "partition").text[0]) {
        kind = LAYER_PARTITION;
        look_later_at_links(search, below, line_of("/sys/class/block/%s/..", name).text);
    } else if ((detail = attribute(search, name, "loop/backing_file")).text[0]) {
        kind = LAYER_LOOP;
        look_later(search, below, true, detail.text);
    } else if ((detail = attribute(search, name, "dm/name")).text[0]) {
        kind = LAYER_DEVICE_MAPPER;
        role = line_of(
            "%s",
            mapping_role(search->system, number, attribute(search, name, "dm/uuid").text).text);
    } else if ((detail = attribute(search, name, "md/level")).text[0]) {
        kind = LAYER_RAID;
        role = strncmp(detail.text, "raid", 4) == 0 ? line_of("RAID %s", detail.text + 4) : role;
    } else {
        detail = attribute(search, name, "device/model");
    }
    look_later_at_links(search, below, line_of("/sys/class/block/%s/slaves/*", name).text);
    layer = add_layer(search->stack, kind, device->depth, name, role.text, detail.text);
    layer->device = number;
    layer->has_queue = attribute(search, name, "mq/0/nr_tags").text[0];
}

void stack_discover(struct stack *stack, const char *system, const char *directory)
{
    struct search *search = calloc(1, sizeof(*search));

    stack->count = 0;
    stack->is_cut_short = false;
    if (!search)
        return;
    search->stack = stack;
    search->system = system;
    look_later(search, 0, true, directory);
    while (search->count && stack->count < STACK_LAYERS) {
        const struct pending next = search->pending[--search->count];

        if (next.is_file)
            look_at_filesystem(search, &next);
        else
            look_at_device(search, &next);
    }
    stack->is_cut_short |= search->count > 0;
    free(search);
}

size_t stack_top_device(const struct stack *stack)
{
    size_t top = 0;

    while (top < stack->count && !stack->layers[top].device)
        top++;
    return top;
}

bool stack_has_role(const struct stack *stack, const char *role)
{
    for (size_t i = 0; i < stack->count; i++)
        if (strcmp(stack->layers[i].role, role) == 0)
            return true;
    return false;
}

static const char *title_of(const struct stack_layer *layer)
{
    return *layer->role ? layer->role : kinds[layer->kind].words;
}

struct stack_words layer_words(const struct stack_layer *layer)
{
    struct stack_words words;

    snprintf(words.text, sizeof(words.text), "%s: %s%s%s", layer->name,
             layer->kind == LAYER_DEVICE_MAPPER ? title_of(layer) : kinds[layer->kind].words,
             *layer->detail ? ", " : "", layer->detail);
    return words;
}

struct stack_words stack_words(const struct stack *stack)
{
    struct stack_words words = {"not known"};
    FILE *out = stack->count ? fmemopen(words.text, sizeof(words.text) - 1, "w") : NULL;

    for (size_t i = 0; out && i < stack->count; i++) {
        const struct stack_layer *layer = &stack->layers[i];

        fprintf(out, "%s%s",
                i == 0                           ? ""
                : layer->depth > layer[-1].depth ? " on "
                                                 : " and ",
                layer->name);
        if (layer->kind != LAYER_FILESYSTEM || *layer->role)
            fprintf(out, " (%s)", title_of(layer));
    }
    if (out) {
        fputs(stack->is_cut_short ? " and more" : "", out);
        fclose(out);
    }
    return words;
}

struct stack_words stack_words_under(const char *directory)
{
    struct stack stack;

    stack_discover(&stack, "", directory);
    return stack_words(&stack);
}
