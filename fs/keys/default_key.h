/* The key file that measfs makes by itself, in the user's data directory, named by source id. */
#pragma once

#include "fs/keys/credential.h"
#include "fs/request/request.h"

/* Sets `directory` from the environment. It is empty if the user has no home. */
void default_key_locate(char directory[PATH_MAX]);

/* Whether `directory`, which need not exist yet, lies in `top`, which is absolute and resolved. */
bool default_key_is_within(const char *directory, const char *top);

void default_key_path(char path[PATH_MAX], const char *directory, const struct id *source);

/* Makes a random key and stores it durably, with mode 0600. Returns 0 or a negative errno. */
int default_key_create(struct request *req, const char *directory, const struct id *source,
                       struct credential **out, struct error *error);
