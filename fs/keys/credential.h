/* What a user unlocks a source with, read straight into secret memory. */
#pragma once

#include "base/error.h"
#include "crypto/keystore.h"

#define KEYFILE_MIN_BYTES    32
#define KEYFILE_MAX_BYTES    65536
#define PASSPHRASE_MAX_BYTES 1024

/* Where to get it. At most one is set. */
struct credential_spec {
    const char *keyfile;
    const char *passfile;
    const char *passcmd;
};

bool credential_is_given(struct credential_spec spec);

struct credential {
    enum slot_kind kind;
    size_t size;
    uint8_t bytes[];
};

/* These return 0 or a negative errno, and yield a credential to be freed. */

/* Yields NULL if `spec` names nothing. */
int credential_load(const struct credential_spec *spec, struct credential **out,
                    struct error *error);

/* Asks on the terminal, without echo; with `confirm`, twice. */
int credential_prompt(const char *question, bool confirm, struct credential **out,
                      struct error *error);

/* A random key file's contents. */
int credential_generate(struct credential **out);

/*
 * As keystore_add_slot() and keystore_unlock(). An accented letter is one character on some
 * systems, and a letter and an accent on others. Either way of writing a passphrase opens its slot.
 */
int credential_add_slot(const struct credential *credential, struct keystore *keys,
                        const struct master_key *master);
int credential_open_slot(const struct credential *credential, const struct keystore *keys,
                         struct master_key *master);

bool credential_can_prompt(void);
void credential_free(struct credential *credential);
