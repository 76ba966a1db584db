/* The inode table, with no mount. The source is changed directly, as it is by the operations. */
#include "crypto/secret.h"
#include "fs/backing/tree.h"
#include "fs/inode/node.h"
#include "tests/scratch_store.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_IDLE 2

static struct scratch_store lab;
static struct request *const req = &lab.request;
static struct node_table table;

static int set_up(void **state)
{
    scratch_store_open(&lab, (struct store_config){0});
    req->nodes = &table;
    return node_table_init(req, &lab.store, lab.root_fd, MAX_IDLE);
}

static int tear_down(void **state)
{
    node_table_destroy(req);
    scratch_store_close(&lab);
    return 0;
}

/* As the kernel's lookup does, this yields a reference. */
static struct node *look_up(struct node *parent, const char *name)
{
    const int fd = node_acquire(req, parent);
    struct backing_stat attr;
    struct node *node;

    assert_ok(node_stat_child(req, fd, name, &attr));
    assert_ok(
        node_intern(req, parent, &(struct name){.shown = name, .stored = name}, &attr, &node));
    node_release(req, parent);
    return node;
}

static void make_directory(const char *path)
{
    assert_ok(mkdirat(lab.root_fd, path, S_IRWXU));
}

static void make_file(const char *path)
{
    assert_ok(mknodat(lab.root_fd, path, S_IFREG | S_IRUSR | S_IWUSR, 0));
}

static int stat_result(struct node *node)
{
    struct backing_stat attr;

    return node_stat(req, node, &attr, NULL);
}

static void assert_path(const struct node *node, const char *expected)
{
    char path[64];

    node_path(&table, node, false, path, sizeof(path));
    assert_string_equal(path, expected);
}

static void links_share_a_node_that_lives_as_long_as_its_references(void **state)
{
    struct node *directory, *node;

    make_directory("d");
    make_file("d/a");
    assert_ok(linkat(lab.root_fd, "d/a", lab.root_fd, "d/b", 0));
    directory = look_up(table.root, "d");
    node = look_up(directory, "a");
    assert_ptr_equal(look_up(directory, "b"), node);
    assert_path(node, "/d/b");

    node_unref(req, directory, 1);
    node_unref(req, node, 1);
    assert_int_equal(table.node_count, 3);
    node_unref(req, node, 1);
    assert_int_equal(table.node_count, 1);
}

static int count_name(struct request *request, void *count, int dir_fd, const char *name)
{
    ++*(unsigned *)count;
    return 0;
}

static unsigned open_descriptors(void)
{
    const int fd = open("/proc/self/fd", O_PATH | O_CLOEXEC);
    unsigned count = 0;

    assert_ok(tree_each_name(req, fd, count_name, &count));
    close(fd);
    return count;
}

static void many_nodes_need_few_descriptors(void **state)
{
    static struct node *nodes[3000];
    const unsigned before = open_descriptors();

    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        char name[16];

        snprintf(name, sizeof(name), "%zu", i);
        make_file(name);
        nodes[i] = look_up(table.root, name);
    }
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        struct backing_stat attr;

        assert_ok(node_stat(req, nodes[i], &attr, NULL));
        assert_ptr_equal(node_find(&table, &attr), nodes[i]);
    }
    assert_int_equal(open_descriptors(), before + MAX_IDLE);
}

/* Uses other nodes, until every descriptor that was idle is closed. */
static void evict_descriptors(void)
{
    for (char name[] = "x0"; name[1] < '0' + MAX_IDLE; name[1]++) {
        make_file(name);
        assert_ok(stat_result(look_up(table.root, name)));
    }
}

static void a_node_is_found_again_under_its_new_name(void **state)
{
    const char *name = "new";
    struct node *directory, *node;

    make_directory("old");
    make_file("old/f");
    directory = look_up(table.root, "old");
    node = look_up(directory, "f");
    assert_ok(renameat(lab.root_fd, "old", lab.root_fd, name));
    node_add_name(req, directory, table.root, &(struct name){.shown = name, .stored = name});
    evict_descriptors();
    assert_ok(stat_result(node));
    assert_path(node, "/new/f");
}

static void a_symlink_in_place_of_a_directory_is_not_followed(void **state)
{
    struct node *node;

    make_directory("d");
    make_file("d/f");
    node = look_up(look_up(table.root, "d"), "f");
    evict_descriptors();
    assert_ok(renameat(lab.root_fd, "d", lab.root_fd, "moved"));
    assert_ok(symlinkat("moved", lab.root_fd, "d"));
    assert_int_equal(stat_result(node), -ESTALE);
}

static void another_file_under_the_same_name_is_stale(void **state)
{
    struct node *node;

    make_file("f");
    make_file("g");
    node = look_up(table.root, "f");
    assert_ok(renameat(lab.root_fd, "g", lab.root_fd, "f"));
    assert_int_equal(stat_result(node), -ESTALE);
    assert_ptr_not_equal(look_up(table.root, "f"), node);
}

static void an_open_file_outlives_its_name(void **state)
{
    struct file *first, *second;
    struct node *node;
    char byte;

    file_close(req, scratch_file_create(&lab, "f", &gcm_format, 1));
    node = look_up(table.root, "f");
    assert_ok(node_open(req, node, false, &first));
    assert_ok(unlinkat(lab.root_fd, "f", 0));
    node_remove_name(req, node, table.root, "f");
    evict_descriptors();

    /* The second opener gets the same file, and so the same locks, but with more access. */
    assert_ok(node_open(req, node, true, &second));
    assert_ptr_equal(first, second);
    assert_int_equal(file_write(req, second, "y", 1, 0), 1);
    node_close(req, node);
    assert_int_equal(file_read(req, first, &byte, 1, 0), 1);
    assert_int_equal(byte, 'y');
    node_close(req, node);
    assert_null(node->file);
}

static void assert_shown(struct node *node, const struct format *format, off_t size, unsigned reads)
{
    const struct format *found;
    struct backing_stat attr;

    call_log_start(lab.directory);
    assert_ok(node_stat(req, node, &attr, &found));
    assert_ptr_equal(found, format);
    assert_int_equal(attr.st.st_size, size);
    assert_int_equal(call_log_reads(), reads);
}

static void a_header_is_read_once_until_the_file_changes(void **state)
{
    struct file *file = scratch_file_create(&lab, "f", &gcm_format, 5000);
    struct node *node = look_up(table.root, "f");

    assert_shown(node, &gcm_format, 5000, 1);
    assert_shown(node, &gcm_format, 5000, 0);
    assert_ok(file_convert(req, file, &plain_format, NULL));
    assert_shown(node, &plain_format, 5000, 1);
    file_close(req, file);
}

static struct node *probed;
static int lock_result;

static void try_node_lock(void)
{
    lock_result = pthread_mutex_trylock(&probed->lock);
    if (lock_result == 0)
        pthread_mutex_unlock(&probed->lock);
}

/* Two files for one inode would have two sets of locks, and two sizes. */
static void nobody_else_opens_a_node_that_is_being_opened(void **state)
{
    struct file *file;

    file_close(req, scratch_file_create(&lab, "f", &gcm_format, 1));
    probed = look_up(table.root, "f");
    call_log_probe("pread source/f", try_node_lock);
    assert_ok(node_open(req, probed, false, &file));
    assert_int_equal(lock_result, EBUSY);
    node_close(req, probed);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(links_share_a_node_that_lives_as_long_as_its_references),
        TEST(many_nodes_need_few_descriptors),
        TEST(a_node_is_found_again_under_its_new_name),
        TEST(a_symlink_in_place_of_a_directory_is_not_followed),
        TEST(another_file_under_the_same_name_is_stale),
        TEST(an_open_file_outlives_its_name),
        TEST(a_header_is_read_once_until_the_file_changes),
        TEST(nobody_else_opens_a_node_that_is_being_opened),
    };

    return secret_init() || cmocka_run_group_tests(tests, NULL, NULL);
}
