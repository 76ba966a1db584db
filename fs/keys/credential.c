#include "fs/keys/credential.h"

#include "base/process.h"
#include "base/text.h"
#include "crypto/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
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

/* The credential has room for limit + 1 bytes. */
static int read_all(int fd, struct credential *credential, size_t limit)
{
    const ssize_t size = read_to_end(fd, credential->bytes, limit);

    credential->size = (size_t)MAX(size, 0);
    return (int)MIN(size, 0);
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

/* The command is left out of the messages: it may contain the passphrase. */
static int read_command(const char *command, struct credential *credential, struct error *error)
{
    const char *const argv[] = {"/bin/sh", "-c", command, NULL};
    int ends[2], status, err;
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, -errno, "cannot run passcmd");
    child = process_start(&(struct process_setup){argv, .output_fd = ends[1], .is_users = true});
    close(ends[1]);
    err = child < 0 ? child : read_all(ends[0], credential, PASSPHRASE_TEXT_BYTES);
    close(ends[0]);
    status = child < 0 ? 0 : process_wait(child, NULL);

    if (err == -EFBIG)
        return fail(error, err, "passcmd printed more than %d bytes", PASSPHRASE_TEXT_BYTES);
    if (err)
        return fail_errno(error, err, "cannot run passcmd");
    if (status > PROCESS_SIGNALLED && status < PROCESS_SIGNALLED + NSIG)
        return fail(error, -EIO, "passcmd was ended by signal %d", status - PROCESS_SIGNALLED);
    /* A caller that ignores SIGCHLD leaves no status, and then the output has to do. */
    return status > 0 ? fail(error, -EIO, "passcmd failed with status %d", status) : 0;
}

static bool is_blank(struct text line)
{
    while (line.size && isblank((unsigned char)line.bytes[line.size - 1]))
        line.size--;
    return line.size == 0;
}

/* Reduces a text to its only line that is not blank. Spaces in that line count. */
static int keep_passphrase_line(struct credential *text, const char *origin, struct error *error)
{
    struct text rest, line, kept = {0};
    int err = text_from_bytes(&rest, text->bytes, text->size, error);

    if (err)
        return fail_in(error, err, "%s, line 1", origin);
    for (unsigned number = 1; text_next_line(&rest, &line); number++) {
        if (kept.size && !is_blank(line))
            return fail(error, -EINVAL, "%s, line %u: more text after the passphrase", origin,
                        number);
        if (!is_blank(line))
            kept = line;
    }
    if (kept.size == 0)
        return fail(error, -EINVAL, "%s: the passphrase is empty", origin);
    if (kept.size > PASSPHRASE_MAX_BYTES)
        return fail(error, -EINVAL, "%s: the passphrase is longer than %d bytes", origin,
                    PASSPHRASE_MAX_BYTES);
    memmove(text->bytes, kept.bytes, kept.size);
    text->size = kept.size;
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

bool credential_is_given(struct credential_spec spec)
{
    return spec.keyfile || spec.passfile || spec.passcmd;
}

/* The ways to write one secret, without repeats. The first is the one for a new slot. */
struct spellings {
    struct byte_span each[3];
    size_t count;
    char composed[NORMAL_FORM_GROWTH * PASSPHRASE_MAX_BYTES];
    char decomposed[NORMAL_FORM_GROWTH * PASSPHRASE_MAX_BYTES];
};

static void add_spelling(struct spellings *spellings, struct text text)
{
    for (size_t i = 0; i < spellings->count; i++)
        if (spellings->each[i].size == text.size &&
            memcmp(spellings->each[i].data, text.bytes, text.size) == 0)
            return;
    spellings->each[spellings->count++] =
        (struct byte_span){(const uint8_t *)text.bytes, text.size};
}

/* They lie in secret memory. A slot of an earlier measfs has its passphrase as it was typed. */
static struct spellings *spellings_of(const struct credential *credential)
{
    const struct text given = {(const char *)credential->bytes, credential->size};
    struct spellings *spellings = secret_alloc(sizeof(*spellings));

    if (!spellings)
        return NULL;
    if (credential->kind == SLOT_PASSPHRASE) {
        add_spelling(spellings, text_normalized(given, true, spellings->composed));
        add_spelling(spellings, text_normalized(given, false, spellings->decomposed));
    }
    add_spelling(spellings, given);
    return spellings;
}

int credential_add_slot(const struct credential *credential, struct keystore *keys,
                        const struct master_key *master)
{
    struct spellings *spellings = spellings_of(credential);
    const int slot =
        spellings ? keystore_add_slot(keys, credential->kind, spellings->each[0], master) : -ENOMEM;

    secret_free(spellings);
    return slot;
}

int credential_open_slot(const struct credential *credential, const struct keystore *keys,
                         struct master_key *master)
{
    struct spellings *spellings = spellings_of(credential);
    int slot = spellings ? -EKEYREJECTED : -ENOMEM;

    for (size_t i = 0; slot == -EKEYREJECTED && i < spellings->count; i++)
        slot = keystore_unlock(keys, credential->kind, spellings->each[i], master);
    secret_free(spellings);
    return slot;
}
