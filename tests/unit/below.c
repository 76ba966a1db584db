/*
 * The stack under a directory and its counters, on samples of /proc and /sys. They are written from
 * the kernel's documentation of sysfs-block, device-mapper, md, mountinfo and mountstats.
 */
#include "tests/unit/unit.h"

#include "prof/below/counters.h"
#include "prof/report/report.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DEVICES "/sys/devices/block/"

static char system_root[64];

struct place {
    char text[PATH_MAX];
};

/* Makes the directories above it. */
static struct place place_for(const char *folder, const char *name)
{
    struct place place;

    snprintf(place.text, sizeof(place.text), "%s%s%s", system_root, folder, name);
    for (char *slash = strchr(place.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(place.text, 0700);
        *slash = '/';
    }
    return place;
}

static void put(const char *folder, const char *name, const char *text)
{
    FILE *out = fopen(place_for(folder, name).text, "we");

    assert_non_null(out);
    fprintf(out, "%s\n", text);
    assert_int_equal(fclose(out), 0);
}

static void link_to(const char *folder, const char *name, const char *device)
{
    assert_int_equal(symlink(place_for(DEVICES, device).text, place_for(folder, name).text), 0);
}

/* `path` is a name such as "sda", or "sda/sda1" for a partition. */
static void add_device(const char *path, const char *number)
{
    char file[64];

    snprintf(file, sizeof(file), "%s/dev", path);
    put(DEVICES, file, number);
    link_to("/sys/class/block/", basename(path), path);
    link_to("/sys/dev/block/", number, path);
}

static int make_system(void **state)
{
    strcpy(system_root, "/tmp/measfs-below-XXXXXX");
    return mkdtemp(system_root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *attr, int kind, struct FTW *walk)
{
    return remove(path);
}

static int remove_system(void **state)
{
    return nftw(system_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void add_disks(void)
{
    add_device("sda", "8:0");
    add_device("sda/sda1", "8:1");
    add_device("sdb", "8:16");
    put(DEVICES, "sda/sda1/partition", "1");
    put(DEVICES, "sda/device/model", "Example HDD 4TB   ");
}

static void luks_on_raid_is_followed_to_each_disk(void **state)
{
    struct counter_source source;
    struct below_counters counters = {0};
    const struct stack_layer *layers = source.stack.layers;

    add_disks();
    add_device("md0", "9:0");
    add_device("dm-0", "253:0");
    put(DEVICES, "md0/md/level", "raid1");
    link_to(DEVICES, "md0/slaves/sda1", "sda/sda1");
    link_to(DEVICES, "md0/slaves/sdb", "sdb");
    put(DEVICES, "dm-0/dm/name", "vault\033[2J");
    put(DEVICES, "dm-0/dm/uuid", "CRYPT-LUKS2-0123456789abcdef-vault");
    link_to(DEVICES, "dm-0/slaves/md0", "md0");
    put(DEVICES, "dm-0/stat", "  10 1 80 30   20 2 400 50   0 70 80   0 0 0 0  3 9");
    put(DEVICES, "sdb/stat", "5 0 8 7 6 0 16 9 0 11 16");
    put("/proc/self/", "mountinfo",
        "22 1 8:16 / / rw,relatime shared:1 - xfs /dev/sdb rw\n"
        "30 22 0:31 / /srv/my\\040data rw - tmpfs tmpfs rw\n"
        "31 30 253:0 / /srv/my\\040data rw master:2 - ext4 /dev/mapper/vault rw\n"
        "32 22 0:33 / /srv/my rw - tmpfs tmpfs rw");

    counter_source_find(&source, system_root, "/srv/my data/source");
    assert_string_equal(stack_words(&source.stack).text,
                        "ext4 on dm-0 (dm-crypt) on md0 (RAID 1) on sda1 (partition) on sda "
                        "(disk) and sdb (disk)");
    assert_string_equal(layers[0].detail, "/dev/mapper/vault at /srv/my data");
    assert_string_equal(layers[1].detail, "vault\\x1b[2J");
    assert_string_equal(layers[2].detail, "raid1");
    assert_string_equal(layers[4].detail, "Example HDD 4TB");
    assert_int_equal(layers[5].depth, layers[3].depth);
    assert_int_equal(layers[5].device, makedev(8, 16));

    counters_advance(&source, &counters, NULL);
    assert_memory_equal(&counters.devices[1],
                        (&(struct device_counts){10, 20, 40960, 204800, 30, 50, 70}),
                        sizeof(struct device_counts));
    assert_int_equal(counters.devices[5].write_ms, 9);
    assert_int_equal(counters.disk_bytes, 480 * 512);
}

static void times_that_wrap_give_the_right_difference(void **state)
{
    struct below_counters last = {0}, sum = {0};
    struct counter_source source;

    add_disks();
    put("/proc/self/", "mountinfo", "22 1 8:16 / / rw - xfs /dev/sdb rw");
    counter_source_find(&source, system_root, "/");
    put(DEVICES, "sdb/stat", "5 0 8 4294967290 6 0 16 9 0 4294967295 16");
    counters_advance(&source, &last, NULL);
    put(DEVICES, "sdb/stat", "7 0 24 4 6 0 16 9 0 2 16");
    counters_advance(&source, &last, &sum);
    /* A file that cannot be read for once must not look like a wrap, or like a new start. */
    put(DEVICES, "sdb/stat", "");
    counters_advance(&source, &last, &sum);
    put(DEVICES, "sdb/stat", "8 0 32 5 6 0 16 9 0 3 16");
    counters_advance(&source, &last, &sum);
    assert_memory_equal(&sum.devices[1], (&(struct device_counts){3, 0, 24 * 512, 0, 11, 0, 4}),
                        sizeof(struct device_counts));
}

static void btrfs_lies_on_all_of_its_devices(void **state)
{
    struct stack stack;

    add_disks();
    link_to("/sys/fs/btrfs/", "1f0e/devices/sda1", "sda/sda1");
    link_to("/sys/fs/btrfs/", "1f0e/devices/sdb", "sdb");
    put("/proc/self/", "mountinfo", "22 1 0:40 /@ / rw - btrfs /dev/sdb rw,subvol=/@");
    stack_discover(&stack, system_root, "/home");
    assert_string_equal(stack_words(&stack).text,
                        "btrfs on sda1 (partition) on sda (disk) and sdb (disk)");
}

static void a_loop_on_itself_is_cut_short(void **state)
{
    struct stack stack;

    stack_discover(&stack, system_root, "/");
    assert_string_equal(stack_words(&stack).text, "not known");
    add_device("loop0", "7:0");
    put(DEVICES, "loop0/loop/backing_file", "/image");
    put("/proc/self/", "mountinfo", "22 1 7:0 / / rw - ext4 /dev/loop0 rw");
    stack_discover(&stack, system_root, "/");
    assert_int_equal(stack.count, STACK_LAYERS);
    assert_true(stack.is_cut_short);
}

static void put_mountstats(const char *read_line)
{
    char text[2048];

    snprintf(text, sizeof(text),
             "device rootfs mounted on / with fstype rootfs\n"
             "device files:/a mounted on /net/home with fstype nfs4 statvers=1.1\n"
             "\topts:\trw,vers=4.2,rsize=1048576\n"
             "\tbytes:\t1 2 3 4 5 6 7 8\n"
             "\tRPC iostats version: 1.1  p/v: 100003/4 (nfs)\n"
             "\txprt:\ttcp 0 0 2 0 11 90 90 0 91 0 2 0 0\n"
             "\tper-op statistics\n"
             "\t        NULL: 1 1 0 44 24 0 3 3 0\n"
             "\t        READ: %s\n"
             "\t       WRITE: 4 4 0 17000 600 2 48 51 0\n"
             "\t    SEQUENCE: 6 6 0 700 480 1 4 6 0\n"
             "\n"
             "device files:/b mounted on /net/home2 with fstype nfs statvers=1.1\n"
             "\tper-op statistics\n"
             "\t        READ: 999 999 0 1 1 999 999 999",
             read_line);
    put("/proc/self/", "mountstats", text);
}

static void nfs_gives_each_operations_times_through_stats_json(void **state)
{
    struct prof_snapshot *snapshot = calloc(2, sizeof(*snapshot)), *loaded = snapshot + 1;
    struct counter_source source;
    struct below_counters before = {0};
    char text[4096] = "";
    FILE *out = fmemopen(text, sizeof(text) - 1, "w");
    json_t *saved;

    put("/proc/self/", "mountinfo", "40 22 0:50 / /net/home rw - nfs4 files:/a rw,vers=4.2");
    counter_source_find(&source, system_root, "/net/home/source");
    put_mountstats("10 10 0 1440 41920 2 17 20 0");
    counters_advance(&source, &before, NULL);
    assert_int_equal(before.nfs[NFS_OPS - 1].requests, 7);
    put_mountstats("110 111 0 9000 90000 52 267 330 0");
    counters_advance(&source, &before, &snapshot->below.counters);
    snapshot->below.stack = source.stack;

    saved = below_json(snapshot);
    below_from_json(&loaded->below, saved);
    print_below(loaded, out);
    fclose(out);
    assert_non_null(strstr(text, "stack      nfs4 (files:/a)\n"));
    assert_non_null(strstr(text, "READ                     100      500 us     2.50 ms\n"));
    assert_null(strstr(text, "WRITE"));
    json_decref(saved);
    free(snapshot);
}

#define ON_A_SAMPLE(test) cmocka_unit_test_setup_teardown(test, make_system, remove_system)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_A_SAMPLE(luks_on_raid_is_followed_to_each_disk),
        ON_A_SAMPLE(times_that_wrap_give_the_right_difference),
        ON_A_SAMPLE(btrfs_lies_on_all_of_its_devices),
        ON_A_SAMPLE(a_loop_on_itself_is_cut_short),
        ON_A_SAMPLE(nfs_gives_each_operations_times_through_stats_json),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
