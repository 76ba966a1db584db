#include "workloads/scheme/luks_settings.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

#define CIPHER_SETTING    "cipher="
#define CIPHER_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-,:()"

/* Returns whether `word` is `name` with a number in this range. */
static bool take_number(const char *word, const char *name, uint64_t min, uint64_t max,
                        unsigned *into)
{
    uint64_t number;

    if (strncmp(word, name, strlen(name)) != 0 ||
        !text_to_number(word + strlen(name), min, max, &number))
        return false;
    *into = (unsigned)number;
    return true;
}

static bool take_setting(struct luks_settings *settings, const char *word)
{
    const bool skips_reads = IS_ONE_OF(word, "no-workqueues", "no-read-workqueue");
    const bool skips_writes = IS_ONE_OF(word, "no-workqueues", "no-write-workqueue");

    settings->skips_read_workqueue |= skips_reads;
    settings->skips_write_workqueue |= skips_writes;
    if (take_number(word, "sector=", 512, 4096, &settings->sector_bytes))
        return (settings->sector_bytes & (settings->sector_bytes - 1)) == 0;
    if (take_number(word, "key-size=", 128, 512, &settings->key_bits))
        return settings->key_bits % 64 == 0;
    return skips_reads || skips_writes;
}

static bool extend_cipher(struct luks_settings *settings, const char *part, size_t length)
{
    const size_t used = strlen(settings->cipher);

    if (length == 0 || used + length >= sizeof(settings->cipher) ||
        strspn(part, CIPHER_CHARACTERS) < length)
        return false;
    memcpy(settings->cipher + used, part, length);
    return true;
}

/* A cipher's name can have both separators in it, as aes-cbc-essiv:sha256 has one. */
int luks_settings_read(struct luks_settings *settings, const char *text, struct error *error)
{
    bool is_in_cipher = false;

    *settings = (struct luks_settings){0};
    for (const char *at = text; *at; at += *at != '\0') {
        const size_t length = strcspn(at, ":,"), skipped = strlen(CIPHER_SETTING);
        char word[128];
        bool is_known = true;

        snprintf(word, sizeof(word), "%.*s", (int)length, at);
        if (strncmp(word, CIPHER_SETTING, skipped) == 0 && !*settings->cipher)
            is_known = is_in_cipher = extend_cipher(settings, at + skipped, length - skipped);
        else if (take_setting(settings, word))
            is_in_cipher = false;
        else
            is_known = is_in_cipher && length && extend_cipher(settings, at - 1, length + 1);
        if (!is_known)
            return fail(error, -EINVAL,
                        "'%s' should be sector=512, 1024, 2048 or 4096, no-workqueues, "
                        "no-read-workqueue, no-write-workqueue, cipher=NAME or key-size=BITS, or "
                        "tune by itself",
                        word);
        at += length;
    }
    return 0;
}

int luks_check_settings(const char *text, struct error *error)
{
    return luks_settings_read(&(struct luks_settings){0}, text, error);
}

struct luks_options luks_options_for(const struct luks_settings *settings)
{
    const size_t size = sizeof(*(struct luks_options){0}.format);
    struct luks_options options = {0};

    if (settings->sector_bytes)
        snprintf(options.format[0], size, "--sector-size=%u", settings->sector_bytes);
    if (*settings->cipher)
        snprintf(options.format[1], size, "--cipher=%s", settings->cipher);
    if (settings->key_bits)
        snprintf(options.format[2], size, "--key-size=%u", settings->key_bits);
    if (settings->skips_read_workqueue)
        snprintf(options.open[0], size, "--perf-no_read_workqueue");
    if (settings->skips_write_workqueue)
        snprintf(options.open[1], size, "--perf-no_write_workqueue");
    return options;
}

/* Of a cipher's characters, only brackets mean anything to a shell. */
static void put_option(FILE *out, const char *option)
{
    if (*option)
        fprintf(out, strchr(option, '(') || strchr(option, ')') ? " '%s'" : " %s", option);
}

void luks_advise(const char *text, FILE *out)
{
    struct luks_settings settings;
    struct luks_options options;

    if (luks_settings_read(&settings, text, &(struct error){""}) != 0)
        return;
    options = luks_options_for(&settings);
    fputs("# luksFormat erases DEVICE. The other two lines also suit a volume that exists.\n"
          "cryptsetup luksFormat --type=luks2",
          out);
    for (size_t i = 0; i < COUNT_OF(options.format); i++)
        put_option(out, options.format[i]);
    fputs(" DEVICE\ncryptsetup open", out);
    for (size_t i = 0; i < COUNT_OF(options.open); i++)
        put_option(out, options.open[i]);
    fprintf(out, " DEVICE NAME\n# In /etc/crypttab:\nNAME DEVICE none luks%s%s\n",
            settings.skips_read_workqueue ? ",no-read-workqueue" : "",
            settings.skips_write_workqueue ? ",no-write-workqueue" : "");
    if (settings.sector_bytes > 512)
        fputs("# A power cut can tear a sector that is larger than the disk's physical ones.\n",
              out);
}
