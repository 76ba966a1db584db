#include "workloads/scheme/luks_settings.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

#define SMALLEST_SECTOR 512

/* Of a volume that is deployed. */
#define MAPPING_NAME "encrypted"

#define CIPHER_SETTING    "cipher="
#define CIPHER_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-,:()"

/* A flag has the same name in a scheme's settings as in /etc/crypttab. */
static const struct {
    const char *name;
    const char *option;
} flags[LUKS_FLAGS] = {
    [LUKS_NO_READ_WORKQUEUE] = {"no-read-workqueue", "--perf-no_read_workqueue"},
    [LUKS_NO_WRITE_WORKQUEUE] = {"no-write-workqueue", "--perf-no_write_workqueue"},
    [LUKS_SAME_CPU_CRYPT] = {"same-cpu-crypt", "--perf-same_cpu_crypt"},
    [LUKS_SUBMIT_FROM_CRYPT_CPUS] = {"submit-from-crypt-cpus", "--perf-submit_from_crypt_cpus"},
};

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
    if (IS_ONE_OF(word, "no-workqueues"))
        return settings->flags[LUKS_NO_READ_WORKQUEUE] = settings->flags[LUKS_NO_WRITE_WORKQUEUE] =
                   true;
    for (enum luks_flag flag = 0; flag < LUKS_FLAGS; flag++)
        if (IS_ONE_OF(word, flags[flag].name))
            return settings->flags[flag] = true;
    if (take_number(word, "sector=", SMALLEST_SECTOR, 4096, &settings->sector_bytes))
        return (settings->sector_bytes & (settings->sector_bytes - 1)) == 0;
    if (take_number(word, "key-size=", 128, 512, &settings->key_bits))
        return settings->key_bits % 64 == 0;
    return false;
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
                        "no-read-workqueue, no-write-workqueue, same-cpu-crypt, "
                        "submit-from-crypt-cpus, cipher=NAME or key-size=BITS, or "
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
    for (enum luks_flag flag = 0; flag < LUKS_FLAGS; flag++)
        options.open[flag] = settings->flags[flag] ? flags[flag].option : "";
    return options;
}

/* Of a cipher's characters, only brackets mean anything to a shell. */
static void put_option(FILE *out, const char *option)
{
    if (*option)
        fprintf(out, strchr(option, '(') || strchr(option, ')') ? " '%s'" : " %s", option);
}

static void put_sector_note(const struct luks_settings *settings, FILE *out)
{
    if (settings->sector_bytes > SMALLEST_SECTOR)
        fprintf(out,
                "# Sectors of %u bytes need a device whose size is a multiple of that, and a\n"
                "# power cut can tear them if those of the disk are smaller.\n",
                settings->sector_bytes);
}

/* Leaves the last line open. */
static void put_formatting(struct luks_settings settings, const char *device, FILE *out)
{
    const unsigned sector_bytes = settings.sector_bytes;
    const bool has_large_sectors = sector_bytes > SMALLEST_SECTOR;
    struct luks_options options;

    if (has_large_sectors)
        fprintf(out, "sector=$(($(blockdev --getsize64 %s) %% %u ? %d : %u)) &&\n", device,
                sector_bytes, SMALLEST_SECTOR, sector_bytes);
    fputs("cryptsetup luksFormat --type=luks2", out);
    settings.sector_bytes = has_large_sectors ? 0 : sector_bytes;
    options = luks_options_for(&settings);
    for (size_t i = 0; i < COUNT_OF(options.format); i++)
        put_option(out, options.format[i]);
    fprintf(out, "%s %s", has_large_sectors ? " --sector-size=$sector" : "", device);
}

static void put_opening(const struct luks_settings *settings, const char *device, const char *name,
                        FILE *out)
{
    fputs("cryptsetup open", out);
    for (enum luks_flag flag = 0; flag < LUKS_FLAGS; flag++)
        put_option(out, settings->flags[flag] ? flags[flag].option : "");
    fprintf(out, " %s %s", device, name);
}

static void put_crypttab_options(const struct luks_settings *settings, FILE *out)
{
    fputs(" none luks", out);
    for (enum luks_flag flag = 0; flag < LUKS_FLAGS; flag++)
        if (settings->flags[flag])
            fprintf(out, ",%s", flags[flag].name);
    fputc('\n', out);
}

void luks_advise(const char *text, FILE *out)
{
    struct luks_settings settings;

    if (luks_settings_read(&settings, text, &(struct error){""}) != 0)
        return;
    fputs("# luksFormat erases DEVICE. Leave it out for a volume that exists, which then\n"
          "# keeps its sector size and its cipher.\n",
          out);
    put_sector_note(&settings, out);
    put_formatting(settings, "DEVICE", out);
    fputc('\n', out);
    put_opening(&settings, "DEVICE", "NAME", out);
    fputs("\n# In /etc/crypttab:\nNAME DEVICE", out);
    put_crypttab_options(&settings, out);
}

/*
 * Each step waits for the one before, so that a device that cannot be unmounted is left alone. No
 * comment may stand between the steps, because it would end that chain in an interactive zsh.
 */
void luks_deploy(const struct destination *to, FILE *out)
{
    const char *device = to->is_device_shared ? SPARE_DEVICE : to->device;
    const char *mount_point = to->is_device_shared ? to->folder : to->mount_point;
    struct luks_settings settings;

    if (luks_settings_read(&settings, to->settings, &(struct error){""}) != 0)
        return;
    fprintf(out, "# WARNING: this erases all data on %s.\n", device);
    put_sector_note(&settings, out);
    if (!to->is_device_shared)
        put_device_check(to, out);
    fprintf(out, "%s %s &&\n", to->is_device_shared ? "mkdir" : "umount", mount_point);
    put_formatting(settings, device, out);
    fputs(" &&\n", out);
    put_opening(&settings, device, MAPPING_NAME, out);
    fprintf(out,
            " &&\nmkfs.%s /dev/mapper/" MAPPING_NAME " &&\nmount /dev/mapper/" MAPPING_NAME " %s\n"
            "# To keep it, change /etc/fstab, and add to /etc/crypttab: " MAPPING_NAME " %s",
            IS_ONE_OF(to->filesystem, "xfs", "btrfs") ? to->filesystem : "ext4", mount_point,
            device);
    put_crypttab_options(&settings, out);
}
