#include "workloads/scheme/canary.h"

#include "workloads/scheme/folder.h"

#include <string.h>
#include <sys/random.h>

#define CANARY_NAME "measfs-canary"

int canary_is_in(const struct canary *canary, const char *path, off_t offset)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint8_t stored[MOST_STORED_CANARY_BYTES];
    const ssize_t size = fd < 0 ? -1 : pread(fd, stored, sizeof(stored), offset);

    if (size <= 0)
        return close_after(fd, size < 0 ? -errno : -ENODATA);
    return close_after(fd,
                       memmem(stored, (size_t)size, canary->token, sizeof(canary->token)) != NULL);
}

static int hatch(struct canary *canary, const char *top)
{
    uint8_t content[CANARY_BYTES];
    int err = errno_unless(getrandom(canary->token, sizeof(canary->token), 0) > 0);

    for (size_t i = 0; !err && i < sizeof(content); i++)
        content[i] = canary->token[i % sizeof(canary->token)];
    if (!err)
        err = folder_write(top, CANARY_NAME, O_CREAT | O_EXCL, content, sizeof(content));
    if (!err)
        canary->fd = open(folder_path(top, CANARY_NAME).text, O_RDONLY | O_CLOEXEC);
    return err ? err : errno_unless(canary->fd >= 0 && fsync(canary->fd) == 0);
}

int canary_check(const struct site *site, struct error *error)
{
    const bool encrypts = site->scheme->name;
    struct canary canary = {.fd = -1};
    int result;

    if (!site->scheme->stores_plainly)
        return 0;
    result = hatch(&canary, site->top.text);
    if (!result)
        result = site->scheme->stores_plainly(site, &canary);
    close_after(canary.fd, 0);
    unlink(folder_path(site->top.text, CANARY_NAME).text);
    if (result < 0)
        return fail_errno(error, result, "while checking how a file is stored");
    if (result && encrypts)
        return fail(error, -EPROTO,
                    "a file was stored as plaintext, so this side did not measure encryption");
    if (!result && !encrypts)
        return fail(error, -EPROTO,
                    "an unencrypted file was not found where it is stored, so the check for "
                    "ciphertext cannot be trusted here");
    return 0;
}
