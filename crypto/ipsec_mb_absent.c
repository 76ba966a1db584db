/* Takes the place of ipsec_mb.c in a build without that library. */
#include "crypto/library.h"

#include <errno.h>

const char *ipsec_mb_refusal(void)
{
    return "this measfs was built without it";
}

int ipsec_mb_run_gcm(struct cipher_state *state, const struct file_key *key,
                     const struct gcm_block *block)
{
    return -EOPNOTSUPP;
}
