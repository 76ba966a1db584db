#include "prof/below/mapper.h"

#include "base/files.h"
#include "base/text.h"
#include "prof/below/stack.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

/* cryptsetup also makes mappings that only check, such as CRYPT-VERITY and CRYPT-SUBDEV. */
static const struct {
    const char *prefix;
    const char *role;
} makers[] = {
    {"CRYPT-LUKS", ROLE_DM_CRYPT},
    {"CRYPT-PLAIN", ROLE_DM_CRYPT},
    {"CRYPT-TCRYPT", ROLE_DM_CRYPT},
    {"CRYPT-BITLK", ROLE_DM_CRYPT},
    {"CRYPT-LOOPAES", ROLE_DM_CRYPT},
    {"CRYPT-FVAULT2", ROLE_DM_CRYPT},
    {"LVM-", "LVM"},
    {"mpath-", "dm-multipath"},
};

/* By the first target. This asks for the status and not for the table, which can hold a key. */
static struct mapping_role role_by_target(const char *system, dev_t device)
{
    struct {
        struct dm_ioctl head;
        struct dm_target_spec target;
        char status[4096];
    } query = {.head = {.version = {DM_VERSION_MAJOR},
                        .data_size = sizeof(query),
                        .data_start = sizeof(query.head),
                        .flags = DM_NOFLUSH_FLAG,
                        .dev = device}};
    struct mapping_role role = {""};
    char path[PATH_MAX];
    int fd;

    snprintf(path, sizeof(path), "%s/dev/" DM_DIR "/" DM_CONTROL_NODE, system);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && close_after(fd, ioctl(fd, DM_TABLE_STATUS, &query)) == 0 &&
        query.head.target_count && *query.target.target_type)
        snprintf(role.text, sizeof(role.text), "dm-%.*s", DM_MAX_TYPE_NAME,
                 query.target.target_type);
    return role;
}

struct mapping_role mapping_role(const char *system, dev_t device, const char *uuid)
{
    struct mapping_role role = role_by_target(system, device);

    /* A logical volume is known by that name, whichever target it uses. */
    if (*role.text && strncmp(uuid, "LVM-", strlen("LVM-")) != 0)
        return role;
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        if (strncmp(uuid, makers[i].prefix, strlen(makers[i].prefix)) == 0)
            snprintf(role.text, sizeof(role.text), "%s", makers[i].role);
    return role;
}
