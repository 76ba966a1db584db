/* Sealing with a source's keys, timed as crypto. Private to fs/names/. */
#pragma once

#include "crypto/bytes.h"
#include "crypto/siv.h"
#include "fs/names/names.h"

/* How long a stored name or target is if its ciphertext lies in a file of its own. */
#define REFERENCE_LENGTH BASE32_LENGTH(SEAL_BYTES)

/* As siv_seal() with the key of that kind and age. -ENOKEY while the source is locked. */
int seal_text(struct request *req, const struct source *source, enum text_kind kind, size_t age,
              uint64_t prefix, struct byte_span text, uint8_t *sealed);

/* The same with the present key and a random prefix, so that equal texts look different. */
int seal_uniquely(struct request *req, const struct source *source, enum text_kind kind,
                  struct byte_span text, uint8_t *sealed);

/* As siv_open() with each key in turn. Returns the age of the one that fits. */
int unseal_text(struct request *req, const struct source *source, enum text_kind kind,
                struct byte_span sealed, void *text);
