#include "crypto/block.h"
#include "crypto/bytes.h"
#include "crypto/kdf.h"
#include "crypto/secret.h"
#include "crypto/siv.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>

static struct cipher_state ciphers;

static void assert_hex(const uint8_t *bytes, const char *expected)
{
    char found[256];

    hex_encode(found, bytes, strlen(expected) / 2);
    assert_string_equal(found, expected);
}

static struct byte_span span_of(const char *text)
{
    return (struct byte_span){(const uint8_t *)text, strlen(text)};
}

static void hkdf_matches_rfc_5869_case_1(void **state)
{
    uint8_t secret[22], salt[13], info[10], out[42];

    memset(secret, 0x0b, sizeof(secret));
    assert_true(hex_decode(salt, sizeof(salt), "000102030405060708090a0b0c"));
    assert_true(hex_decode(info, sizeof(info), "f0f1f2f3f4f5f6f7f8f9"));
    assert_int_equal(kdf_hkdf(out, sizeof(out), (struct byte_span){secret, sizeof(secret)},
                              (struct byte_span){salt, sizeof(salt)},
                              (struct byte_span){info, sizeof(info)}),
                     0);
    assert_hex(
        out,
        "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf34007208d5b887185865");
}

static void scrypt_matches_rfc_7914(void **state)
{
    uint8_t out[64];

    assert_int_equal(kdf_scrypt(out, sizeof(out), span_of("password"), span_of("NaCl"),
                                (struct scrypt_cost){1024, 8, 16}),
                     0);
    assert_hex(out, "fdbabe1c9d3472007856e7190d01e9fe7c6ad7cbc8237830e77376634b373162");
}

static void xts_matches_ieee_1619_vector_10(void **state)
{
    uint8_t bytes[FILE_KEY_BYTES], content[512], stored[512];
    struct file_key *key;

    assert_true(hex_decode(bytes, sizeof(bytes),
                           "2718281828459045235360287471352662497757247093699959574966967627"
                           "3141592653589793238462643383279502884197169399375105820974944592"));
    for (size_t i = 0; i < sizeof(content); i++)
        content[i] = (uint8_t)i;
    key = file_key_new(bytes);
    assert_int_equal(xts_encrypt(&ciphers, key, 0xff, content, sizeof(content), stored), 0);
    assert_hex(stored, "1c3b3a102f770386e4836c99e370cf9bea00803f5e482357a4ae12d414a3e63b");
    file_key_free(key);
}

static void siv_matches_that_of_libcrypto(void **state)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, "AES-256-SIV", NULL);
    uint8_t bytes[FILE_KEY_BYTES], text[300], sealed[SEAL_BYTES + 300], expected[SEAL_BYTES + 300];
    uint8_t opened[300];

    for (size_t size = 1; size <= sizeof(text); size++) {
        EVP_CIPHER_CTX *evp = EVP_CIPHER_CTX_new();
        struct file_key *key;
        int written;

        for (size_t i = 0; i < sizeof(text); i++)
            bytes[i % sizeof(bytes)] = text[i] = (uint8_t)(i * size + i / 7);
        key = file_key_new(bytes);
        put_le(expected, size << 40 | size, SEAL_PREFIX_BYTES);
        assert_true(EVP_EncryptInit_ex2(evp, cipher, bytes, NULL, NULL) &&
                    EVP_EncryptUpdate(evp, NULL, &written, expected, SEAL_PREFIX_BYTES) &&
                    EVP_EncryptUpdate(evp, expected + SEAL_BYTES, &written, text, (int)size) &&
                    EVP_EncryptFinal_ex(evp, opened, &written) &&
                    EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_GET_TAG, SEAL_IV_BYTES,
                                        expected + SEAL_PREFIX_BYTES));
        assert_int_equal(siv_seal(&ciphers, key, size << 40 | size, text, size, sealed), 0);
        assert_memory_equal(sealed, expected, SEAL_BYTES + size);
        assert_int_equal(siv_open(&ciphers, key, sealed, size, opened), 0);
        assert_memory_equal(opened, text, size);
        sealed[size * 7 % (SEAL_BYTES + size)] ^= 1;
        assert_int_equal(siv_open(&ciphers, key, sealed, size, opened), -EBADMSG);
        assert_true(is_all_zero(opened, size));
        file_key_free(key);
        EVP_CIPHER_CTX_free(evp);
    }
    EVP_CIPHER_free(cipher);
}

static void base32_matches_rfc_4648(void **state)
{
    static const char *const encoded[] = {"",        "my",       "mzxq",      "mzxw6",
                                          "mzxw6yq", "mzxw6ytb", "mzxw6ytboi"};
    static const char *const others[] = {"m", "mz", "MY", "my======", "mzx", "m1", "mzxw6ytboiaaa"};
    uint8_t bytes[6];
    char text[11];

    for (size_t size = 0; size <= sizeof(bytes); size++) {
        base32_encode(text, (const uint8_t *)"foobar", size);
        assert_string_equal(text, encoded[size]);
        assert_int_equal(base32_decode(bytes, sizeof(bytes), text), size);
        assert_memory_equal(bytes, "foobar", size);
        assert_int_equal(base32_decode(bytes, sizeof(bytes), others[size]), -1);
    }
}

static struct file_key *random_key(void)
{
    uint8_t bytes[FILE_KEY_BYTES];

    assert_int_equal(random_bytes(bytes, sizeof(bytes)), 0);
    return file_key_new(bytes);
}

static void every_length_round_trips(void **state)
{
    block_cipher *encrypt[] = {gcm_encrypt, xts_encrypt}, *decrypt[] = {gcm_decrypt, xts_decrypt};
    uint8_t content[BLOCK_BYTES], stored[MAX_STORED_BLOCK], back[BLOCK_BYTES];

    for (size_t i = 0; i < sizeof(content); i++)
        content[i] = (uint8_t)(i * 7);
    for (size_t i = 0; i < 2; i++) {
        struct file_key *key = random_key();

        for (size_t length = 1; length <= BLOCK_BYTES; length++) {
            assert_int_equal(encrypt[i](&ciphers, key, length, content, length, stored), 0);
            assert_int_equal(decrypt[i](&ciphers, key, length, stored, length, back), 0);
            assert_memory_equal(content, back, length);
        }
        file_key_free(key);
    }
}

static void gcm_notices_every_flipped_bit_and_every_move(void **state)
{
    struct file_key *key = random_key(), *other = random_key();
    uint8_t content[BLOCK_BYTES] = {1}, stored[MAX_STORED_BLOCK], back[BLOCK_BYTES];

    assert_int_equal(gcm_encrypt(&ciphers, key, 5, content, BLOCK_BYTES, stored), 0);
    for (size_t bit = 0; bit < 8 * sizeof(stored); bit++) {
        stored[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_int_equal(gcm_decrypt(&ciphers, key, 5, stored, BLOCK_BYTES, back), -EBADMSG);
        stored[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    assert_int_equal(gcm_decrypt(&ciphers, key, 6, stored, BLOCK_BYTES, back), -EBADMSG);
    assert_int_equal(gcm_decrypt(&ciphers, other, 5, stored, BLOCK_BYTES, back), -EBADMSG);
    assert_true(is_all_zero(back, sizeof(back)));
    assert_int_equal(gcm_decrypt(&ciphers, key, 5, stored, BLOCK_BYTES, back), 0);
    file_key_free(other);
    file_key_free(key);
}

/* A library accepts a block only if it would have made the same ciphertext and tag itself. */
static void each_gcm_library_opens_what_the_other_sealed(void **state)
{
    const enum gcm_library libraries[] = {GCM_BY_LIBCRYPTO, GCM_BY_IPSEC_MB};
    uint8_t content[BLOCK_BYTES + 64], stored[MAX_STORED_BLOCK + 64], back[BLOCK_BYTES];
    uint8_t key_bytes[FILE_KEY_BYTES];
    unsigned short seed[3] = {1, 2, 3};

    if (gcm_library_refusal(GCM_BY_IPSEC_MB))
        skip();
    for (size_t round = 0; round < (size_t)2 * BLOCK_BYTES; round++) {
        const size_t length = round / 2 + 1, misalignment = (size_t)nrand48(seed) % 64;
        const uint64_t block = (uint64_t)nrand48(seed) << nrand48(seed) % 32;
        uint8_t *in = content + misalignment, *sealed = stored + nrand48(seed) % 64;
        struct file_key *key;

        for (size_t i = 0; i < sizeof(key_bytes); i++)
            key_bytes[i] = (uint8_t)nrand48(seed);
        for (size_t i = 0; i < length; i++)
            in[i] = (uint8_t)nrand48(seed);
        key = file_key_new(key_bytes);
        ciphers.library = libraries[round % 2];
        assert_int_equal(gcm_encrypt(&ciphers, key, block, in, length, sealed), 0);
        ciphers.library = libraries[1 - round % 2];
        assert_int_equal(gcm_decrypt(&ciphers, key, block, sealed, length, back), 0);
        assert_memory_equal(in, back, length);
        sealed[(size_t)nrand48(seed) % (length + GCM_NONCE_BYTES + GCM_TAG_BYTES)] ^= 1;
        assert_int_equal(gcm_decrypt(&ciphers, key, block, sealed, length, back), -EBADMSG);
        assert_true(is_all_zero(back, length));
        file_key_free(key);
    }
    ciphers.library = GCM_BY_FASTEST;
}

/* Two states stand for two threads, and two keys for two files. */
static void gcm_nonces_count_up_and_never_repeat(void **state)
{
    enum {
        WRITES = 4 * NONCES_PER_BATCH
    };
    static uint8_t stored[WRITES][64];
    struct cipher_state threads[2] = {0};
    struct file_key *keys[] = {random_key(), random_key()};

    for (size_t i = 0; i < WRITES; i++) {
        assert_int_equal(
            gcm_encrypt(&threads[i % 2], keys[i / 2 % 2], 0, (const uint8_t *)"x", 1, stored[i]),
            0);
        assert_in_range(get_le(stored[i], 8) - get_le(stored[0], 8), 0, WRITES - 1);
        assert_memory_equal(stored[i] + 8, stored[0] + 8, GCM_NONCE_BYTES - 8);
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_memory_not_equal(stored[i], stored[earlier], GCM_NONCE_BYTES);
    }
    for (size_t i = 0; i < 2; i++) {
        cipher_state_release(&threads[i]);
        file_key_free(keys[i]);
    }
}

static void keys_live_in_secret_memory(void **state)
{
    struct file_key *key = random_key();

    assert_true(CRYPTO_secure_allocated(key));
    file_key_free(key);
}

static void the_last_key_that_is_allowed_still_works(void **state)
{
    static struct file_key *keys[MAX_FILE_KEYS];
    struct cipher_state fresh = {0};
    uint8_t content[BLOCK_BYTES] = {1}, stored[MAX_STORED_BLOCK];

    for (size_t i = 0; i < MAX_FILE_KEYS; i++)
        assert_non_null(keys[i] = file_key_new(content));
    assert_null(file_key_new(content));
    assert_int_equal(gcm_encrypt(&fresh, keys[MAX_FILE_KEYS - 1], 0, content, 1, stored), 0);
    cipher_state_release(&fresh);
    for (size_t i = 0; i < MAX_FILE_KEYS; i++)
        file_key_free(keys[i]);
    keys_live_in_secret_memory(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hkdf_matches_rfc_5869_case_1),
        cmocka_unit_test(scrypt_matches_rfc_7914),
        cmocka_unit_test(siv_matches_that_of_libcrypto),
        cmocka_unit_test(base32_matches_rfc_4648),
        cmocka_unit_test(xts_matches_ieee_1619_vector_10),
        cmocka_unit_test(every_length_round_trips),
        cmocka_unit_test(gcm_notices_every_flipped_bit_and_every_move),
        cmocka_unit_test(each_gcm_library_opens_what_the_other_sealed),
        cmocka_unit_test(gcm_nonces_count_up_and_never_repeat),
        cmocka_unit_test(keys_live_in_secret_memory),
        cmocka_unit_test(the_last_key_that_is_allowed_still_works),
    };
    int failed = secret_init() ? 1 : cmocka_run_group_tests(tests, NULL, NULL);

    cipher_state_release(&ciphers);
    return failed;
}
