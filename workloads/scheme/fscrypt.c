/*
 * fscrypt, the encryption in ext4 and F2FS, set up by the kernel's ioctls: a version 2 policy with
 * the usual ciphers. Where the user's filesystem cannot give that, root gets it on an image.
 */
#include "base/text.h"
#include "prof/below/stack.h"
#include "workloads/scheme/canary.h"
#include "workloads/scheme/directory.h"
#include "workloads/scheme/folder.h"
#include "workloads/scheme/image.h"
#include "workloads/scheme/scratch.h"

#include <linux/fscrypt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* The key is on file before the kernel has it, so that a later run can always take it out. */
#define KEY_NAME "fscrypt.key"

/* The conditions for using it on a filesystem that lacks the feature. */
#define FOR_EXT4 "if you run tune2fs -O encrypt"
#define FOR_F2FS "if you run fsck.f2fs -O encrypt"

/* Gives the folder's key to the filesystem of `fd`, which is harmless if that has it already. */
static int add_key(int fd, const char *folder, struct fscrypt_key_specifier *added)
{
    struct fscrypt_add_key_arg *key = calloc(1, sizeof(*key) + SCRATCH_KEY_BYTES + 1);
    int err = -ENOMEM;

    if (key) {
        const ssize_t size =
            read_path_to_end(folder_path(folder, KEY_NAME).text, key->raw, SCRATCH_KEY_BYTES);

        key->key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER;
        key->raw_size = SCRATCH_KEY_BYTES;
        err = size == SCRATCH_KEY_BYTES
                  ? errno_unless(ioctl(fd, FS_IOC_ADD_ENCRYPTION_KEY, key) == 0)
                  : -ENOKEY;
        *added = key->key_spec;
    }
    free(key);
    return err;
}

static int set_policy(const struct site *site)
{
    struct fscrypt_policy_v2 policy = {.version = FSCRYPT_POLICY_V2,
                                       .contents_encryption_mode = FSCRYPT_MODE_AES_256_XTS,
                                       .filenames_encryption_mode = FSCRYPT_MODE_AES_256_CTS,
                                       .flags = FSCRYPT_POLICY_FLAGS_PAD_32};
    const int fd = open(site->top.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct fscrypt_key_specifier key = {0};
    const int err = fd < 0 ? -errno : add_key(fd, site->folder.text, &key);

    memcpy(policy.master_key_identifier, key.u.identifier, sizeof(key.u.identifier));
    return close_after(
        fd, err ? err : errno_unless(ioctl(fd, FS_IOC_SET_ENCRYPTION_POLICY, &policy) == 0));
}

/*
 * The kernel loads a cipher only for the first file, and says then if it lacks it. Most kernels
 * accept O_DIRECT for such a file and use the cache anyway, which only its alignment shows.
 */
static int try_file(const struct site *site, bool *can_bypass_cache)
{
    const struct path path = folder_path(site->top.text, "first");
    const int err = folder_write(site->top.text, "first", O_CREAT, "", 0);
    struct statx attr;

    *can_bypass_cache = statx(AT_FDCWD, path.text, 0, STATX_DIOALIGN, &attr) == 0 &&
                        (attr.stx_mask & STATX_DIOALIGN) && attr.stx_dio_offset_align > 0;
    unlink(path.text);
    return err;
}

static int encrypt_top(struct site *site, struct error *error)
{
    int err = scratch_make_key(site, KEY_NAME, error);
    bool can_bypass_cache = false;

    if (err)
        return err;
    err = set_policy(site);
    if (!err)
        err = try_file(site, &can_bypass_cache);
    if (!err && site->is_direct && !can_bypass_cache)
        return fail(
            error, -EINVAL,
            "here it accepts O_DIRECT and uses the page cache anyway; give --cache cold or warm");
    if (err == -EEXIST)
        return fail(error, -EOPNOTSUPP,
                    "%s is under fscrypt already; give a directory that is not, or run measfs "
                    "under sudo, which uses an image",
                    site->place);
    if ((err == -EOPNOTSUPP || err == -ENOTTY) && !site->scheme->is_on_image)
        return fail(error, -EOPNOTSUPP,
                    "the filesystem of %s lacks the feature encrypt; run measfs under sudo, which "
                    "uses an image, or turn that on, for ext4 with tune2fs -O encrypt",
                    site->place);
    if (err == -EOPNOTSUPP || err == -ENOTTY || err == -ENOPKG)
        return fail(error, err,
                    "it needs a kernel with CONFIG_FS_ENCRYPTION and the ciphers XTS and CTS");
    return err ? fail_errno(error, err, "cannot encrypt a folder") : 0;
}

static int make_in_place(struct site *site, struct error *error)
{
    const int err = directory_make(site, error);

    snprintf(site->setup, sizeof(site->setup),
             "Its blocks cannot be read without opening the disk, so only the kernel's word "
             "shows that they were ciphertext.");
    return err ? err : encrypt_top(site, error);
}

/*
 * The baseline's image lacks the feature, as the user's disk does. ext4 keeps the files of a
 * filesystem that has it in single pages, which slows large transfers even of unencrypted ones.
 */
static int make_on_image(struct site *site, struct error *error)
{
    int err = image_attach(site, error);

    snprintf(site->setup, sizeof(site->setup),
             "Its cost includes that of the feature encrypt, which can slow all of a "
             "filesystem's files.");
    if (!err)
        err = image_mount(site, image_loop_path(site).text, "-Oencrypt", error);
    return err ? err : encrypt_top(site, error);
}

static struct deployment deployment_of_image(const char *place)
{
    struct stack stack;
    const char *type;

    stack_discover(&stack, "", place);
    type = stack.count ? stack.layers->name : "";
    if (stack_has_role(&stack, ROLE_FSCRYPT))
        return (struct deployment){"ext4", "", false};
    if (strcmp(type, "ext4") == 0)
        return (struct deployment){"ext4", FOR_EXT4, false};
    if (strcmp(type, "f2fs") == 0)
        return (struct deployment){"ext4", FOR_F2FS, false};
    return (struct deployment){"ext4",
                               stack_top_device(&stack) < stack.count
                                   ? "if you reformat as ext4"
                                   : "if you move the data to ext4",
                               true};
}

/* Adding the key again is the way to learn the identifier by which it is removed. */
static void release(const char *folder)
{
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct path top = folder_path(folder, "top");
    struct fscrypt_remove_key_arg removal = {0};

    if (fd >= 0 && add_key(fd, folder, &removal.key_spec) == 0) {
        /* The kernel keeps a trace of a key for as long as a file that used it is cached. */
        if (!is_mount_point(top.text))
            folder_empty(top.text, NULL);
        rmdir(top.text);
        ioctl(fd, FS_IOC_REMOVE_ENCRYPTION_KEY, &removal);
    }
    close_after(fd, 0);
}

static void remove_with_key(struct site *site)
{
    release(site->folder.text);
    scratch_remove(site);
}

static int stores_plainly(const struct site *site, const struct canary *canary)
{
    struct statx attr;

    if (statx(canary->fd, "", AT_EMPTY_PATH, 0, &attr) != 0)
        return -errno;
    return !(attr.stx_attributes & STATX_ATTR_ENCRYPTED);
}

/* The program fscrypt makes the same policy. Setting it up a second time is an error. */
/* The filesystem is mounted again even if the program fails. A later step then fails too. */
static void put_while_unmounted(const char *program, const struct destination *to, FILE *out)
{
    fprintf(out,
            "{ options=$(findmnt -no OPTIONS %s) && umount %s &&\n"
            "  { %s -O encrypt %s; mount -o \"$options\" %s %s; }; }",
            to->mount_point, to->mount_point, program, to->device, to->device, to->mount_point);
}

/* tune2fs can change a mounted filesystem, unless the kernel refuses writes to its device. */
static void put_adding_feature(const struct destination *to, FILE *out)
{
    const bool is_ext4 = strcmp(to->condition, FOR_EXT4) == 0;
    const char *program = is_ext4 ? "tune2fs" : "fsck.f2fs";

    put_device_check(to, out);
    if (to->is_device_shared) {
        fprintf(out, "%s -O encrypt %s", program, to->device);
    } else if (is_ext4) {
        fprintf(out, "{ %s -O encrypt %s ||\n", program, to->device);
        put_while_unmounted(program, to, out);
        fputs("; }", out);
    } else {
        put_while_unmounted(program, to, out);
    }
    fputs(" &&\n", out);
}

static void deploy(const struct destination *to, FILE *out)
{
    if (IS_ONE_OF(to->condition, FOR_EXT4, FOR_F2FS))
        put_adding_feature(to, out);
    fprintf(out,
            "{ test -e /etc/fscrypt.conf || fscrypt setup; } &&\n"
            "{ test -e %s/.fscrypt || fscrypt setup %s; } &&\n"
            "mkdir %s &&\nfscrypt encrypt --source=custom_passphrase --user=root %s\n",
            strcmp(to->mount_point, "/") == 0 ? "" : to->mount_point, to->mount_point, to->folder,
            to->folder);
}

#define FSCRYPT_TRAITS                                                                             \
    .is_scratch = true, .ignores_o_direct = true, .flush = directory_flush, .name = "fscrypt",     \
    .deploy = deploy, .summary = "the filesystem's own encryption, with AES-256-XTS",              \
    .protection.hides_names = true

/* The key goes with the image's filesystem. */
static const struct scheme on_image = {
    FSCRYPT_TRAITS,
    .is_on_image = true,
    .make = make_on_image,
    .deployment = deployment_of_image,
    .evict = image_evict,
    .remove = image_remove,
    .stores_plainly = image_stores_plainly,
};

const struct scheme fscrypt_scheme = {
    FSCRYPT_TRAITS,           .make = make_in_place,
    .evict = directory_evict, .remove = remove_with_key,
    .fallback = &on_image,    .stores_plainly = stores_plainly,
    .release = release,
};
