/* Private to fs/names/. */
#pragma once

#include "fs/names/names.h"

/* Due before an entry is made. Gives the directory an id if it has none, and stores it. */
int directory_store_id(struct request *req, const struct directory *directory);
