#include "crypto/kdf.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

/* It has no key, and is only ever copied. */
static EVP_MAC_CTX *hmac_sha256;

static void prepare_hmac(void)
{
    char digest[] = "SHA256";
    const OSSL_PARAM params[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                                 OSSL_PARAM_construct_end()};
    EVP_MAC *mac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_HMAC, NULL);
    EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;

    /* A context can be copied only once it has been given some key. */
    if (context && EVP_MAC_init(context, (const uint8_t *)"", 0, params) == 1)
        hmac_sha256 = context;
    else
        EVP_MAC_CTX_free(context);
    EVP_MAC_free(mac);
}

/* A NULL key is the last one again. */
static bool hmac(EVP_MAC_CTX *context, struct byte_span key, const struct byte_span *parts,
                 size_t count, uint8_t out[SHA256_DIGEST_LENGTH])
{
    bool is_good = EVP_MAC_init(context, key.data, key.size, NULL) == 1;
    size_t size;

    for (size_t i = 0; is_good && i < count; i++)
        is_good = EVP_MAC_update(context, parts[i].data, parts[i].size) == 1;
    return is_good && EVP_MAC_final(context, out, &size, SHA256_DIGEST_LENGTH) == 1;
}

/*
 * libcrypto's own HKDF looks up its algorithms by name in every call, which takes most of its time.
 * The context is not in the locked heap, which would double the rest. Like the stack, it holds a
 * secret only during this call, and libcrypto wipes it.
 */
int kdf_hkdf(uint8_t *out, size_t size, struct byte_span secret, struct byte_span salt,
             struct byte_span info)
{
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    uint8_t block[SHA256_DIGEST_LENGTH], number = 1;
    EVP_MAC_CTX *context;
    bool is_good;

    pthread_once(&prepared, prepare_hmac);
    if (!hmac_sha256)
        return -ENOSYS;
    if (size > UINT8_MAX * sizeof(block))
        return -EINVAL;
    context = EVP_MAC_CTX_dup(hmac_sha256);
    is_good = context && hmac(context, salt, &secret, 1, block);
    for (size_t done = 0; is_good && done < size; done += sizeof(block), number++) {
        const struct byte_span parts[] = {{block, done ? sizeof(block) : 0}, info, {&number, 1}};

        is_good =
            hmac(context, (struct byte_span){done ? NULL : block, sizeof(block)}, parts, 3, block);
        memcpy(out + done, block, MIN(size - done, sizeof(block)));
    }
    EVP_MAC_CTX_free(context);
    OPENSSL_cleanse(block, sizeof(block));
    return is_good ? 0 : -ENOMEM;
}

/* Its working memory is too large to lock. libcrypto wipes it before returning. */
int kdf_scrypt(uint8_t *out, size_t size, struct byte_span passphrase, struct byte_span salt,
               struct scrypt_cost cost)
{
    int derived =
        EVP_PBE_scrypt((const char *)passphrase.data, passphrase.size, salt.data, salt.size, cost.n,
                       cost.r, cost.p, 2 * SCRYPT_MAX_MEMORY, out, size);

    return derived == 1 ? 0 : -ENOMEM;
}
