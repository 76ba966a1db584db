/* GCM by Intel's multi-buffer library, which spends far less time around each block. */

/* Its old names include ENCRYPT and DECRYPT. */
#define NO_COMPAT_IMB_API_053

#include "crypto/library.h"
#include "crypto/secret.h"

#include <errno.h>
#include <intel-ipsec-mb.h>
#include <openssl/crypto.h>
#include <pthread.h>

/* Without these it has slower code, down to an emulation of AES, and libcrypto is the better. */
#define WANTED_FEATURES (IMB_FEATURE_AESNI | IMB_FEATURE_PCLMULQDQ | IMB_FEATURE_AVX2)

/* The part of a version number that leaves the structures as they are. */
#define PATCH_BITS 8

/* Only its table of functions for this CPU is used, which all threads can share. */
static IMB_MGR *manager;
static const char *refusal = "it could not be set up";

static void set_up(void)
{
    /* Its structures change between minor versions, under one soname: 1.4 has a larger key. */
    if (imb_get_version() >> PATCH_BITS != IMB_VERSION_NUM >> PATCH_BITS) {
        refusal = "the installed libipsec-mb is not the version " IMB_VERSION_STR
                  " that measfs was built with";
        return;
    }
    manager = alloc_mb_mgr(0);
    if (!manager)
        return;
    /* The library asks only the CPU. The compiler's test also asks what the kernel has enabled. */
    if ((manager->features & WANTED_FEATURES) != WANTED_FEATURES ||
        !__builtin_cpu_supports("avx2")) {
        refusal = "this CPU lacks AES-NI or AVX2, or the kernel has not enabled them";
        return;
    }
    if (__builtin_cpu_supports("avx512f"))
        init_mb_mgr_auto(manager, NULL);
    else
        init_mb_mgr_avx2(manager);
    if (imb_get_errno(manager) == 0)
        refusal = NULL;
}

const char *ipsec_mb_refusal(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, set_up);
    return refusal;
}

/* The library wants the expanded key on a cache line of its own. NULL without memory. */
static const struct gcm_key_data *expanded(struct keyed_context *context,
                                           const struct file_key *key)
{
    const size_t alignment = 64;
    struct gcm_key_data *data;

    if (!context->memory)
        context->memory = secret_alloc(sizeof(*data) + alignment);
    if (!context->memory)
        return NULL;
    data = (void *)((char *)context->memory + -(uintptr_t)context->memory % alignment);
    if (context->serial != key->serial)
        IMB_AES256_GCM_PRE(manager, key->bytes, data);
    context->serial = key->serial;
    return data;
}

int ipsec_mb_run_gcm(struct cipher_state *state, const struct file_key *key,
                     const struct gcm_block *block)
{
    const struct gcm_key_data *data = expanded(&state->ipsec_mb, key);
    const bool encrypts = block->direction == ENCRYPT;
    struct gcm_context_data context;
    uint8_t tag[GCM_TAG_BYTES];
    bool is_authentic;

    if (!data)
        return -ENOMEM;
    (encrypts ? manager->gcm256_enc : manager->gcm256_dec)(
        data, &context, block->out, block->in, block->length, block->nonce, block->number,
        sizeof(block->number), encrypts ? block->tag : tag, sizeof(tag));
    is_authentic = encrypts || CRYPTO_memcmp(tag, block->tag, sizeof(tag)) == 0;
    /* Either would help to forge a block. */
    OPENSSL_cleanse(&context, sizeof(context));
    OPENSSL_cleanse(tag, sizeof(tag));
    return is_authentic ? 0 : -EBADMSG;
}
