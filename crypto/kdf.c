#include "crypto/kdf.h"

#include "crypto/secret.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <pthread.h>

static EVP_KDF *hkdf;

static void fetch_algorithms(void)
{
    hkdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_HKDF, NULL);
    /* Loads what HKDF will look up, so that those tables stay out of secret memory. */
    EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));
    EVP_MAC_free(EVP_MAC_fetch(NULL, "HMAC", NULL));
}

static OSSL_PARAM octets(const char *name, struct byte_span bytes)
{
    /* libcrypto only reads an input parameter, but does not declare it const. */
    return OSSL_PARAM_construct_octet_string(name, (void *)bytes.data, bytes.size);
}

int kdf_hkdf(uint8_t *out, size_t size, struct byte_span secret, struct byte_span salt,
             struct byte_span info)
{
    static pthread_once_t fetched = PTHREAD_ONCE_INIT;
    char digest[] = "SHA256";
    const OSSL_PARAM params[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, 0),
        octets(OSSL_KDF_PARAM_KEY, secret),
        octets(OSSL_KDF_PARAM_SALT, salt),
        octets(OSSL_KDF_PARAM_INFO, info),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF_CTX *context;
    bool derived;

    pthread_once(&fetched, fetch_algorithms);
    if (!hkdf)
        return -ENOSYS;

    secret_scope_begin();
    context = EVP_KDF_CTX_new(hkdf);
    derived = context && EVP_KDF_derive(context, out, size, params) == 1;
    EVP_KDF_CTX_free(context);
    secret_scope_end();
    return derived ? 0 : -ENOMEM;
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
