#include "crypto/secret.h"

#include "crypto/registers.h"

#include <errno.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

/* Half of the usual RLIMIT_MEMLOCK. An open encrypted file takes 128 bytes of it. */
#define HEAP_SIZE      ((size_t)4 << 20)
#define HEAP_MIN_CHUNK 32

/* Twice the deepest that a request goes. A deep walk of a tree wipes after itself. */
#define WIPED_STACK_BYTES 131072

#define MALLOC_STEP_BYTES 16
#define MAX_CACHED_BYTES  1024
#define CACHED_BLOCKS     16 /* of each size */

/* What CRYPTO_secure_malloc_init() returns when the heap works but is not fully protected. */
#define HEAP_UNPROTECTED 2

static bool heap_is_locked;
static _Thread_local bool in_secret_scope;

void *secret_alloc(size_t size)
{
    /* libcrypto allocates to report a full heap; that must not come back here. */
    bool was_in_scope = in_secret_scope;
    void *secret;

    in_secret_scope = false;
    secret = OPENSSL_secure_zalloc(size);
    in_secret_scope = was_in_scope;
    return secret;
}

void secret_free(void *secret)
{
    if (secret)
        OPENSSL_secure_free(secret);
}

static void *hooked_malloc(size_t size, const char *file, int line)
{
    if (size == 0)
        return NULL;
    return in_secret_scope ? secret_alloc(size) : malloc(size);
}

static void hooked_free(void *memory, const char *file, int line)
{
    if (CRYPTO_secure_allocated(memory))
        secret_free(memory);
    else
        free(memory);
}

static void *hooked_realloc(void *memory, size_t size, const char *file, int line)
{
    void *moved;

    if (!memory)
        return hooked_malloc(size, file, line);
    if (size == 0) {
        hooked_free(memory, file, line);
        return NULL;
    }
    if (!CRYPTO_secure_allocated(memory))
        return realloc(memory, size);

    moved = secret_alloc(size);
    if (moved) {
        size_t old_size = CRYPTO_secure_actual_size(memory);

        memcpy(moved, memory, MIN(size, old_size));
        secret_free(memory);
    }
    return moved;
}

/* libcrypto keeps pointers in the secure heap, where the leak checker does not look by itself. */
static void show_heap_to_leak_checker(void)
{
#ifdef __SANITIZE_ADDRESS__
    void *whole = secret_alloc(HEAP_SIZE);

    __lsan_register_root_region(whole, HEAP_SIZE);
    secret_free(whole);
#endif
}

int secret_init(void)
{
    int status;

    if (prctl(PR_SET_DUMPABLE, 0) != 0)
        return -errno;
    if (!CRYPTO_set_mem_functions(hooked_malloc, hooked_realloc, hooked_free))
        return -EALREADY;
    /* libcrypto's clean-up at exit dismantles the secure heap before it has freed everything. */
    if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL))
        return -ENOMEM;
    status = CRYPTO_secure_malloc_init(HEAP_SIZE, HEAP_MIN_CHUNK);
    if (status == 0)
        return -ENOMEM;
    show_heap_to_leak_checker();
    heap_is_locked = status != HEAP_UNPROTECTED;
    return 0;
}

bool secret_memory_is_locked(void)
{
    return heap_is_locked;
}

void secret_scope_begin(void)
{
    in_secret_scope = true;
}

void secret_scope_end(void)
{
    in_secret_scope = false;
}

void secret_wipe_what_is_freed(void)
{
    mallopt(M_PERTURB, UINT8_MAX);
}

/* The small blocks that glibc keeps for each thread escape M_PERTURB until they are used again. */
static void wipe_cached_blocks(void)
{
    for (size_t size = MALLOC_STEP_BYTES; size <= MAX_CACHED_BYTES; size += MALLOC_STEP_BYTES) {
        void *blocks[CACHED_BLOCKS];

        for (size_t i = 0; i < CACHED_BLOCKS; i++)
            blocks[i] = malloc(size);
        for (size_t i = 0; i < CACHED_BLOCKS; i++)
            free_wiped(blocks[i], malloc_usable_size(blocks[i]));
    }
}

/* The registers go first, since the calls below could save them beyond the end of the array. */
__attribute__((noinline)) void secret_wipe_traces(void)
{
    uint8_t stack[WIPED_STACK_BYTES];

    wipe_vector_registers();
    wipe_cached_blocks();
    explicit_bzero(stack, sizeof(stack));
}

void free_wiped(void *memory, size_t size)
{
    if (memory)
        explicit_bzero(memory, size);
    free(memory);
}

int random_bytes(void *out, size_t size)
{
    return RAND_bytes(out, (int)size) == 1 ? 0 : -EIO;
}

bool secret_ask(char *answer, int most, const char *question, bool twice)
{
    return EVP_read_pw_string(answer, most, question, twice) == 0;
}
