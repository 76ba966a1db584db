#include "fs/keys/credential.h"

#include "crypto/secret.h"
#include "prof/text/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Room for a passphrase with the blank lines and line ends around it. */
#define PASSPHRASE_TEXT_BYTES 4000

static struct credential *credential_new(enum slot_kind kind, size_t capacity)
{
    struct credential *credential = secret_alloc(sizeof(*credential) + capacity);

    if (credential)
        credential->kind = kind;
    return credential;
}

void credential_free(struct credential *credential)
{
    secret_free(credential);
}

/* Reads to the end, which may be that of a pipe. The credential has room for limit + 1 bytes. */
static int read_all(int fd, struct credential *credential, size_t limit)
{
    while (credential->size <= limit) {
        ssize_t got = TEMP_FAILURE_RETRY(
            read(fd, credential->bytes + credential->size, limit + 1 - credential->size));

        if (got <= 0)
            return got ? -errno : 0;
        credential->size += (size_t)got;
    }
    return -EFBIG;
}

static int read_path(const char *path, struct credential *credential, size_t limit,
                     struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int err = fd < 0 ? -errno : read_all(fd, credential, limit);

    if (fd >= 0)
        close(fd);
    if (err == -EFBIG)
        return fail(error, err, "%s is longer than %zu bytes", path, limit);
    return err ? fail_errno(error, err, "cannot read %s", path) : 0;
}

static int spawn_shell(const char *command, int output_fd, pid_t *child)
{
    char shell[] = "/bin/sh", flag[] = "-c";
    char *const argv[] = {shell, flag, (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    int status = posix_spawn_file_actions_init(&actions);

    if (status)
        return -status;
    status = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    if (!status)
        status = posix_spawn(child, shell, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -status;
}

/* The command is left out of the messages: it may contain the passphrase. */
static int read_command(const char *command, struct credential *credential, struct error *error)
{
    int ends[2], status = 0;
    pid_t child = -1;
    int err;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, -errno, "cannot run passcmd");
    err = spawn_shell(command, ends[1], &child);
    close(ends[1]);
    if (!err)
        err = read_all(ends[0], credential, PASSPHRASE_TEXT_BYTES);
    close(ends[0]);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));

    if (err == -EFBIG)
        return fail(error, err, "passcmd printed more than %d bytes", PASSPHRASE_TEXT_BYTES);
    if (err)
        return fail_errno(error, err, "cannot run passcmd");
    if (WIFSIGNALED(status))
        return fail(error, -EIO, "passcmd was ended by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status))
        return fail(error, -EIO, "passcmd failed with status %d", WEXITSTATUS(status));
    return 0;
}

static bool starts_with(const struct credential *text, const char *prefix)
{
    return text->size >= strlen(prefix) && memcmp(text->bytes, prefix, strlen(prefix)) == 0;
}

static bool is_blank(const uint8_t *line, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (line[i] != ' ' && line[i] != '\t')
            return false;
    return true;
}

/* Reduces a text to its only line that is not blank. Spaces in that line count. */
static int keep_passphrase_line(struct credential *text, const char *origin, struct error *error)
{
    size_t start = utf8_mark_length(text->bytes, text->size);
    size_t kept = 0;

    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff") ||
        memchr(text->bytes, 0, text->size))
        return fail(error, -EINVAL, "%s, line 1: UTF-16 or binary data; save it as UTF-8", origin);

    for (unsigned line = 1; start < text->size; line++) {
        size_t end = start;

        while (end < text->size && text->bytes[end] != '\n' && text->bytes[end] != '\r')
            end++;
        if (!is_blank(text->bytes + start, end - start)) {
            if (kept)
                return fail(error, -EINVAL, "%s, line %u: more text after the passphrase", origin,
                            line);
            kept = end - start;
            memmove(text->bytes, text->bytes + start, kept);
        }
        start = end + 1;
        if (start < text->size && text->bytes[end] == '\r' && text->bytes[start] == '\n')
            start++;
    }
    text->size = kept;
    if (kept == 0)
        return fail(error, -EINVAL, "%s: the passphrase is empty", origin);
    if (kept > PASSPHRASE_MAX_BYTES)
        return fail(error, -EINVAL, "%s: the passphrase is longer than %d bytes", origin,
                    PASSPHRASE_MAX_BYTES);
    return 0;
}

static int load_keyfile(const char *path, struct credential *credential, struct error *error)
{
    int err = read_path(path, credential, KEYFILE_MAX_BYTES, error);

    if (!err && credential->size < KEYFILE_MIN_BYTES)
        return fail(error, -EINVAL,
                    "key file %s is too short: it has %zu bytes and needs %d or more, as from "
                    "head -c 32 /dev/urandom",
                    path, credential->size, KEYFILE_MIN_BYTES);
    return err;
}

static int load_passphrase(const struct credential_spec *spec, struct credential *credential,
                           struct error *error)
{
    const char *origin = spec->passfile ? spec->passfile : "the output of passcmd";
    int err = spec->passfile ? read_path(spec->passfile, credential, PASSPHRASE_TEXT_BYTES, error)
                             : read_command(spec->passcmd, credential, error);

    return err ? err : keep_passphrase_line(credential, origin, error);
}

static int hand_over(struct credential *credential, int err, struct credential **out)
{
    if (err)
        credential_free(credential);
    *out = err ? NULL : credential;
    return err;
}

int credential_load(const struct credential_spec *spec, struct credential **out,
                    struct error *error)
{
    int given = (spec->keyfile != NULL) + (spec->passfile != NULL) + (spec->passcmd != NULL);
    struct credential *credential;

    *out = NULL;
    if (given == 0)
        return 0;
    if (given > 1)
        return fail(error, -EINVAL, "give only one of keyfile, passfile and passcmd");

    credential = spec->keyfile ? credential_new(SLOT_KEYFILE, KEYFILE_MAX_BYTES + 1)
                               : credential_new(SLOT_PASSPHRASE, PASSPHRASE_TEXT_BYTES + 1);
    if (!credential)
        return fail_errno(error, -ENOMEM, "cannot hold the key");
    if (spec->keyfile)
        return hand_over(credential, load_keyfile(spec->keyfile, credential, error), out);
    return hand_over(credential, load_passphrase(spec, credential, error), out);
}

bool credential_can_prompt(void)
{
    return isatty(STDIN_FILENO);
}

int credential_prompt(const char *question, bool confirm, struct credential **out,
                      struct error *error)
{
    struct credential *credential = credential_new(SLOT_PASSPHRASE, PASSPHRASE_MAX_BYTES + 1);
    int err;

    if (!credential)
        return fail_errno(error, -ENOMEM, "cannot hold the passphrase");
    if (!secret_ask((char *)credential->bytes, PASSPHRASE_MAX_BYTES, question, confirm)) {
        err =
            fail(error, -EINVAL, "%s",
                 confirm ? "the passphrase was not typed twice alike" : "no passphrase was typed");
    } else {
        credential->size = strlen((char *)credential->bytes);
        err = keep_passphrase_line(credential, "the terminal", error);
    }
    return hand_over(credential, err, out);
}

int credential_generate(struct credential **out)
{
    struct credential *credential = credential_new(SLOT_DEFAULT, KEYFILE_MIN_BYTES);

    if (!credential)
        return -ENOMEM;
    credential->size = KEYFILE_MIN_BYTES;
    return hand_over(credential, random_bytes(credential->bytes, credential->size), out);
}
