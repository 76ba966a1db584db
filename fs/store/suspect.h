/*
 * A file without this source's header is served as plain. This tells such a file from one that only
 * seems plain, by its bytes alone. People do store ciphertext as content, so it can be mistaken,
 * and a file whose own policy is POLICY_PLAIN has been vouched for. Failures are negative errnos.
 */
#pragma once

#include "fs/store/file.h"

enum suspicion {
    SUSPECT_NOTHING,
    SUSPECT_BLANK,      /* it is empty, or all zeros */
    SUSPECT_STUB,       /* it was cut short in the first bytes of a header */
    SUSPECT_HEADERLESS, /* it is ciphertext whose header was wiped, or lost in a power cut */
    SUSPECT_FOREIGN,    /* it has the header of another source */
};

/*
 * Returns an enum suspicion about a file of plaintext. For the last, it yields that source's id in
 * `other_source`, which may be NULL.
 */
int suspect_file(struct request *req, struct file *file, struct id *other_source);

/*
 * Looks at every file of a source without keys for one that is encrypted and not vouched for.
 * Returns 1 and yields the first one's path, or returns 0. What it cannot read, it passes over.
 */
int suspect_lost_keys(struct request *req, const struct source *source, char path[PATH_MAX]);
