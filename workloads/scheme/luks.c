/* LUKS2 on an image, set up by the program cryptsetup. The kernel's dm-crypt does the work. */
#include "base/text.h"
#include "prof/below/stack.h"
#include "workloads/scheme/directory.h"
#include "workloads/scheme/folder.h"
#include "workloads/scheme/image.h"
#include "workloads/scheme/luks_settings.h"
#include "workloads/scheme/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#define KEY_NAME "luks.key"

/* The header is a file of its own, so that the blocks lie just as the unencrypted image's do. */
#define HEADER_NAME "luks.header"
#define WITH_HEADER "--header", HEADER_NAME, "--key-file", KEY_NAME, "--disable-locks"

#define MAX_WORDS 24

struct command_line {
    size_t count;
    const char *words[MAX_WORDS];
};

static void add_word(struct command_line *line, const char *word)
{
    while (line->words[line->count])
        line->count++;
    if (*word)
        line->words[line->count] = word;
}

static int run_cryptsetup(const char *folder, const char *const *argv, struct error *error)
{
    return scratch_run(folder, "cryptsetup", argv, error);
}

/*
 * The sectors that cryptsetup would choose on the disk itself, which the loop device hides from it.
 * 0 leaves the choice to cryptsetup.
 */
static unsigned sector_bytes_under(const char *place)
{
    char path[96], text[16] = "";
    struct stack stack;
    size_t top;

    stack_discover(&stack, "", place);
    top = stack_top_device(&stack);
    if (top == stack.count)
        return 0;
    snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/%squeue/physical_block_size",
             major(stack.layers[top].device), minor(stack.layers[top].device),
             stack.layers[top].kind == LAYER_PARTITION ? "../" : "");
    read_path_to_end(path, text, sizeof(text) - 2);
    return strcmp(text, "4096\n") == 0 ? 4096 : 0;
}

static int format(const struct site *site, const struct luks_options *options, struct error *error)
{
    const struct path loop = image_loop_path(site);
    /* The passphrase is random, so it needs only the least stretching. */
    struct command_line line = {
        .words = {"cryptsetup", "luksFormat", "--type=luks2", "--batch-mode", WITH_HEADER,
                  "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000",
                  "--keyslot-cipher=aes-xts-plain64", "--keyslot-key-size=512",
                  "--luks2-keyslots-size=256k", loop.text}};

    for (size_t i = 0; i < COUNT_OF(options->format); i++)
        add_word(&line, options->format[i]);
    return run_cryptsetup(site->folder.text, line.words, error);
}

/* A mapping that is in use stays until its last user is gone, and the kernel then removes it. */
static int close_mapping(const char *folder, struct error *error)
{
    return run_cryptsetup(
        folder, (const char *[]){"cryptsetup", "close", "--deferred", basename(folder), NULL},
        error);
}

/* The mapping has the scratch folder's name, by which a later run can find it. */
static int open_mapping(struct site *site, const struct luks_options *options, struct error *error)
{
    const char *folder = site->folder.text;
    const struct path loop = image_loop_path(site);
    struct command_line line = {.words = {"cryptsetup", "open", WITH_HEADER, "--disable-keyring",
                                          loop.text, basename(folder)}};
    struct error ignored;
    int err, fd;

    for (size_t i = 0; i < COUNT_OF(options->open); i++)
        add_word(&line, options->open[i]);
    err = run_cryptsetup(folder, line.words, error);
    fd = err ? -1 : open(folder_path("/dev/mapper", basename(folder)).text, O_RDONLY | O_CLOEXEC);
    if (!err && fd < 0)
        err = fail_errno(error, -errno, "cannot open the mapping that cryptsetup made");
    if (err) {
        close_mapping(folder, &ignored);
        return err;
    }
    site->mapping_fd = fd;
    return close_mapping(folder, error);
}

static void describe(struct site *site, const struct luks_settings *settings)
{
    const bool reads = settings->flags[LUKS_NO_READ_WORKQUEUE];
    const bool writes = settings->flags[LUKS_NO_WRITE_WORKQUEUE];
    char key[32] = "";
    int sector_bytes = 0;

    ioctl(site->mapping_fd, BLKSSZGET, &sector_bytes);
    if (settings->key_bits)
        snprintf(key, sizeof(key), ", a key of %u bits", settings->key_bits);
    snprintf(site->setup, sizeof(site->setup), "It had %s%s, sectors of %d bytes%s%s, and %s.%s",
             *settings->cipher ? settings->cipher : "cryptsetup's default cipher", key,
             sector_bytes, settings->flags[LUKS_SAME_CPU_CRYPT] ? ", same_cpu_crypt" : "",
             settings->flags[LUKS_SUBMIT_FROM_CRYPT_CPUS] ? ", submit_from_crypt_cpus" : "",
             reads && writes ? "no workqueues"
             : reads         ? "no workqueue for reads"
             : writes        ? "no workqueue for writes"
                             : "both workqueues",
             reads ? " Its CPU time may lack what it decrypted in interrupts on an idle core."
                   : "");
}

static bool mentions(const char *path, const char *word)
{
    char text[8192] = "";

    read_path_to_end(path, text, sizeof(text) - 2);
    return strstr(text, word);
}

/* The driver is there, or is a module that the kernel loads when cryptsetup asks for it. */
static int check_kernel(struct error *error)
{
    struct utsname system;

    uname(&system);
    if (mentions("/proc/misc", " device-mapper\n") ||
        mentions(
            folder_path(folder_path("/lib/modules", system.release).text, "modules.devname").text,
            " mapper/control "))
        return 0;
    return fail(error, -ENODEV, "the kernel has no device-mapper (CONFIG_DM_CRYPT)%s",
                geteuid() == 0 ? "" : "; luks also needs sudo");
}

static int make(struct site *site, struct error *error)
{
    struct luks_settings settings;
    struct luks_options options;
    struct stat attr;
    char device[32];
    int err = luks_settings_read(&settings, site->settings, error);

    if (!settings.sector_bytes)
        settings.sector_bytes = sector_bytes_under(site->place);
    options = luks_options_for(&settings);
    if (!err)
        err = check_kernel(error);
    if (!err)
        err = image_attach(site, error);
    if (!err)
        err = scratch_make_key(site, KEY_NAME, error);
    if (!err)
        err = format(site, &options, error);
    if (!err)
        err = open_mapping(site, &options, error);
    if (!err && fstat(site->mapping_fd, &attr) != 0)
        err = fail_errno(error, -errno, "cannot look at the mapping");
    if (err)
        return err;
    describe(site, &settings);
    /* Without udev, the name in /dev/mapper is gone by now. */
    snprintf(device, sizeof(device), "/dev/dm-%u", minor(attr.st_rdev));
    return image_mount(site, device, "", error);
}

static struct deployment deployment(const char *place)
{
    struct stack stack;
    bool has_device;

    stack_discover(&stack, "", place);
    has_device = stack_top_device(&stack) < stack.count;
    return (struct deployment){.filesystem = image_filesystem_like(place),
                               .condition = has_device ? "if you encrypt its whole device"
                                                       : "if you move the data to a block device",
                               .needs_other_filesystem = !has_device};
}

static void release(const char *folder)
{
    if (access(folder_path(folder, HEADER_NAME).text, F_OK) == 0)
        close_mapping(folder, &(struct error){""});
}

/* Adiantum is for processors without instructions for AES. */
static const char *const tunings[] = {
    "no-read-workqueue",
    "no-write-workqueue",
    "no-workqueues",
    "same-cpu-crypt",
    "submit-from-crypt-cpus",
    "sector=4096",
    "sector=4096:no-read-workqueue",
    "sector=4096:no-write-workqueue",
    "sector=4096:no-workqueues",
    "sector=4096:same-cpu-crypt:submit-from-crypt-cpus",
    "sector=4096:cipher=xchacha12,aes-adiantum-plain64",
    NULL,
};

const struct scheme luks_scheme = {
    .is_scratch = true,
    .is_on_image = true,
    .make = make,
    .flush = directory_flush,
    .evict = image_evict,
    .remove = image_remove,
    .name = "luks",
    .summary = "LUKS2, with the kernel's dm-crypt below the filesystem",
    .protection = {.hides_names = true, .hides_sizes = true},
    .deployment = deployment,
    .stores_plainly = image_stores_plainly,
    .release = release,
    .tunings = tunings,
    .check_settings = luks_check_settings,
    .advise = luks_advise,
    .deploy = luks_deploy,
    .erases_device = true,
};
