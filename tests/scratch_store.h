/* A store in a scratch directory, with no mount. Whatever fails here fails the test. */
#pragma once

#include "fs/store/file.h"
#include "tests/call_log.h"
#include "tests/unit/unit.h"

#define assert_ok(result) assert_int_equal(result, 0)

/* Its directory has the source in "source", and the default key under "data". */
struct scratch_store {
    char directory[64];
    int root_fd;
    struct backing backing;
    struct request request;
    struct store store;
};

/* `config` needs no path, and its control name may be NULL. The source has no key yet. */
void scratch_store_open(struct scratch_store *scratch, struct store_config config);
void scratch_store_close(struct scratch_store *scratch);

/* Makes the source's key if the format needs one. The file holds `size` bytes of 'x'. */
struct file *scratch_file_create(struct scratch_store *scratch, const char *name,
                                 const struct format *format, size_t size);

/* Returns what file_open() does. */
int scratch_file_open(struct scratch_store *scratch, const char *name, struct file **out);

/* The length of a backing file. */
uint64_t scratch_stored_size(const struct scratch_store *scratch, const char *name);
