/* How a mount keeps plaintext out of the directories that encrypt. Failures are negative errnos. */
#pragma once

#include "fs/ops/operation.h"
#include "fs/store/directory.h"

/* Whether a file created in this directory is encrypted: 1 or 0. */
int policy_encrypts(struct operation *op, int dir_fd);

static inline const struct format *policy_format(const struct operation *op, bool encrypts)
{
    return encrypts ? op->mount->options.cipher : &plain_format;
}

/* Whether moving something between these directories has to be checked: 1 or 0. */
int policy_guards_move(struct operation *op, const struct held *from, const struct held *to);

/* Returns -EXDEV if the inode at `fd` is or holds plaintext, or would go on to collect some. */
int policy_admit(struct operation *op, int fd);

/*
 * Due before data goes into an open file. Encrypts it first if it is plain, is blank and
 * lies in a directory that encrypts: it may be older than the policy, or a crash took its header.
 * In a source that requires encryption, it encrypts any plain file.
 */
int policy_vet_file(struct operation *op, struct node *node, struct file *file);

/* False for a file that policy_vet_file() may have to encrypt, so that its writes must be seen. */
bool policy_allows_passthrough(struct operation *op, struct node *node, struct file *file);

/* Records whether the owner wants a file plain, which exempts it from policy_vet_file(). */
int policy_note_choice(struct operation *op, const struct held *file, bool keeps_plain);

/*
 * An editor saves by putting a new file in the place of the old one: it renames a temporary file
 * over it, or first renames or deletes the old one. So a file that gets the name of an encrypted
 * file is encrypted, whatever its directory says.
 *
 * The first is due when an inode, which may be NULL, is about to lose a name. `attr` has its stored
 * attributes. The second says whether an encrypted file has lost this name just now. The third
 * encrypts the file that is to get such a name, and leaves any other kind of inode alone.
 */
int policy_note_vacancy(struct operation *op, const struct node *directory, const char *name,
                        struct node *occupant, const struct backing_stat *attr);
bool policy_was_encrypted(struct operation *op, const struct node *directory, const char *name);
int policy_encrypt_successor(struct operation *op, struct node *node);
