#include "fs/client/foreign.h"

#include "base/json.h"
#include "crypto/bytes.h"
#include "fs/keys/default_key.h"

void foreign_count(struct foreign_files *files, const struct id *source)
{
    size_t i = 0;

    files->count++;
    while (i < files->key_count && memcmp(&files->keys[i].source, source, sizeof(*source)) != 0)
        i++;
    if (i == MAX_FOREIGN_KEYS)
        return;
    files->key_count += i == files->key_count;
    files->keys[i] = (struct foreign_key){*source, files->keys[i].count + 1};
}

void foreign_explain(const struct foreign_files *files, const struct source *source,
                     void (*say)(const char *line))
{
    char id[HEX_SIZE(ID_BYTES)], key[PATH_MAX], line[3 * PATH_MAX];
    uint64_t unnamed = files->count;

    for (const struct foreign_key *at = files->keys; at < files->keys + files->key_count; at++) {
        hex_encode(id, at->source.bytes, ID_BYTES);
        default_key_path(key, source->default_key_dir, &at->source);
        snprintf(line, sizeof(line),
                 "files encrypted with the key %s, which this source does not have: %ju. They are "
                 "served as plain files. To decrypt them, %s the %s/" KEYSTORE_NAME
                 " that contains this number, and give its passphrase or key file. A default key "
                 "would be %s",
                 id, (uintmax_t)at->count, source->keyed ? "put them in a source with" : "restore",
                 source->control_name, key);
        say(line);
        unnamed -= at->count;
    }
    snprintf(line, sizeof(line), "files encrypted with yet other keys: %ju", (uintmax_t)unnamed);
    if (unnamed)
        say(line);
}

json_t *foreign_json(const struct foreign_files *files)
{
    json_t *keys = json_array();
    char id[HEX_SIZE(ID_BYTES)];

    for (const struct foreign_key *at = files->keys; at < files->keys + files->key_count; at++) {
        hex_encode(id, at->source.bytes, ID_BYTES);
        keys = json_with_item(
            keys, json_pack("{ss sI}", "source_id", id, "files", (json_int_t)at->count));
    }
    return keys;
}
