#include "tests/scratch_store.h"

#include "fs/keys/unlock.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void scratch_store_open(struct scratch_store *scratch, struct store_config config)
{
    char source[PATH_MAX], data[PATH_MAX];
    struct error error;

    /* On tmpfs, the calls that a store makes do not depend on the machine's filesystems. */
    *scratch = (struct scratch_store){"/dev/shm/measfs-unit-XXXXXX", .backing = BACKING_INITIALIZER,
                                      .request.backing = &scratch->backing};
    assert_non_null(mkdtemp(scratch->directory));
    snprintf(source, sizeof(source), "%s/source", scratch->directory);
    snprintf(data, sizeof(data), "%s/data", scratch->directory);
    assert_ok(mkdir(source, S_IRWXU));
    assert_ok(setenv("XDG_DATA_HOME", data, true));
    config.path = source;
    config.control_name = config.control_name ? config.control_name : DEFAULT_CONTROL_NAME;
    assert_ok(store_open(&scratch->request, &scratch->store, &config, &error));
    scratch->root_fd = scratch->store.source.root_fd;
    call_log_start(scratch->directory);
}

static int remove_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    return remove(path);
}

void scratch_store_close(struct scratch_store *scratch)
{
    store_close(&scratch->request, &scratch->store);
    request_release(&scratch->request);
    assert_ok(nftw(scratch->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

struct file *scratch_file_create(struct scratch_store *scratch, const char *name,
                                 const struct format *format, size_t size)
{
    static char content[MAX_IO_BYTES];
    struct request *req = &scratch->request;
    struct file *file;

    if (!format->is_bare)
        assert_ok(source_require_key(req, &scratch->store.source));
    assert_ok(file_create(req, &scratch->store, scratch->root_fd, name, 0600, format, &file,
                          &(struct backing_stat){0}));
    assert_int_equal(file_write(req, file, memset(content, 'x', size), size, 0), size);
    return file;
}

int scratch_file_open(struct scratch_store *scratch, const char *name, struct file **out)
{
    const int fd = backing_open(&scratch->request, scratch->root_fd, name, O_PATH, 0);
    const int err = file_open(&scratch->request, &scratch->store, fd, true, out);

    backing_close(&scratch->request, fd);
    return err;
}

uint64_t scratch_stored_size(const struct scratch_store *scratch, const char *name)
{
    struct stat attr;

    assert_ok(fstatat(scratch->root_fd, name, &attr, 0));
    return (uint64_t)attr.st_size;
}
