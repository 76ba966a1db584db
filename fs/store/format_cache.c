#include "fs/store/format_cache.h"

#include "base/files.h"
#include "base/hash.h"
#include "fs/keys/user_dirs.h"

#include <stdio.h>
#include <string.h>

#define CACHE_NAME "formats"

/* Each inode number has one place. Neighbours share a page, and the rest of the 8 MiB is a hole. */
#define PLACES (UINT64_C(1) << 20)

/* The others are rare, or need more than their length to know their size. */
static const struct format *const kept_formats[] = {&gcm_format, &plain_format, &xts_format};

/* Someone else could make up sizes, and a remote filesystem would be slower than the headers. */
static bool is_fit(struct request *req, int fd)
{
    struct backing_stat attr;

    return backing_stat(req, fd, "", &attr) == 0 && S_ISREG(attr.st.st_mode) &&
           attr.st.st_nlink == 1 && attr.st.st_uid == geteuid() &&
           !(attr.st.st_mode & (S_IWGRP | S_IWOTH)) && is_local_filesystem(fd);
}

/* Under sudo, HOME may be another user's, and nothing is to be made there. */
static bool would_be_ours(const char *directory)
{
    char path[PATH_MAX];
    struct stat attr;

    snprintf(path, sizeof(path), "%s", directory);
    while (stat(path, &attr) != 0) {
        char *slash = strrchr(path, '/');

        if (!slash)
            return false;
        *slash = '\0';
    }
    return attr.st_uid == geteuid();
}

void format_cache_open(struct request *req, struct format_cache *cache)
{
    char directory[PATH_MAX];
    int dir_fd;

    user_dir_locate(directory, "XDG_CACHE_HOME", ".cache", "measfs");
    dir_fd = would_be_ours(directory) ? user_dir_make(req, directory) : -ENOENT;
    if (dir_fd < 0)
        return;
    cache->fd = close_after(dir_fd, backing_open(req, dir_fd, CACHE_NAME,
                                                 O_RDWR | O_CREAT | O_NONBLOCK, S_IRUSR | S_IWUSR));
    cache->is_open = cache->fd >= 0 && is_fit(req, cache->fd);
    if (!cache->is_open)
        backing_close(req, cache->fd);
}

void format_cache_close(struct format_cache *cache)
{
    if (cache->is_open)
        close(cache->fd);
    cache->is_open = false;
}

static uint64_t hash_of_source(const struct id *source)
{
    return hash_bytes(EMPTY_HASH, (const char *)source->bytes, ID_BYTES);
}

static off_t place_of(const struct id *source, const struct backing_stat *attr)
{
    return (off_t)((hash_of_source(source) + attr->st.st_ino) % PLACES * sizeof(uint64_t));
}

static uint64_t fingerprint(const struct id *source, const struct backing_stat *attr,
                            const struct format *format)
{
    const int64_t facts[] = {(int64_t)attr->st.st_ino, attr->birth_ns,
                             timespec_ns(attr->st.st_ctim), attr->st.st_size, format->version};

    return hash_bytes(hash_bytes(hash_of_source(source), (const char *)facts, sizeof(facts)),
                      format->name, strlen(format->name));
}

const struct format *format_cache_find(const struct format_cache *cache, const struct id *source,
                                       const struct backing_stat *attr)
{
    uint64_t record;

    if (!cache->is_open ||
        pread(cache->fd, &record, sizeof(record), place_of(source, attr)) != sizeof(record))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(kept_formats); i++)
        if (record == fingerprint(source, attr, kept_formats[i]))
            return kept_formats[i];
    return NULL;
}

void format_cache_keep(const struct format_cache *cache, const struct id *source,
                       const struct backing_stat *attr, const struct format *format)
{
    const uint64_t record = fingerprint(source, attr, format);

    for (size_t i = 0; cache->is_open && i < COUNT_OF(kept_formats); i++)
        if (format == kept_formats[i] &&
            pwrite(cache->fd, &record, sizeof(record), place_of(source, attr)) < 0)
            return;
}
