#include "fs/ops/policy.h"

#include "fs/backing/tree.h"
#include "fs/ops/conversion.h"
#include "fs/store/suspect.h"

#include <errno.h>

int policy_encrypts(struct operation *op, int dir_fd)
{
    return directory_encrypts(op->req, &op->mount->store.source, dir_fd,
                              op->mount->options.encrypt);
}

/* Goes by the directory in which the node was last seen, and without one by the root. */
static int parent_encrypts(struct operation *op, struct node *node)
{
    struct node *parent = node_parent(op->req->nodes, node);
    struct held directory;
    int result = hold_node(op->req, parent ? parent : op->req->nodes->root, &directory);

    if (result == 0)
        result = policy_encrypts(op, directory.fd);
    release(op->req, &directory);
    if (parent)
        node_unref(op->req, parent, 1);
    return result == -ESTALE ? policy_encrypts(op, op->req->nodes->root->fd) : result;
}

/* Whether the file's directory encrypts, and its owner has not exempted it: 1 or 0. */
static int is_due_for_encryption(struct operation *op, struct node *node, struct file *file)
{
    const struct source *source = &op->mount->store.source;
    int result = parent_encrypts(op, node);
    int fd;

    if (result <= 0 || source_requires_encryption(source))
        return result;
    if (node->is_kept_plain)
        return 0;
    fd = file_path_fd(op->req, file);
    result = fd < 0 ? fd : policy_read(op->req, source, fd);
    backing_close(op->req, fd);
    return result < 0 ? result : result != POLICY_PLAIN;
}

/* Whether the file has no content, or is a new one whose header a power cut took: 1 or 0. */
static int is_blank(struct request *req, struct file *file)
{
    const int found = suspect_file(req, file, NULL);

    return found < 0 ? found : found == SUSPECT_BLANK || found == SUSPECT_HEADERLESS;
}

int policy_vet_file(struct operation *op, struct node *node, struct file *file)
{
    int result;

    if (node->is_vetted)
        return 0;
    result = file_format(file)->is_plaintext ? is_due_for_encryption(op, node, file) : 0;
    if (result > 0 && !source_requires_encryption(&op->mount->store.source))
        result = is_blank(op->req, file);
    if (result > 0)
        result = file_convert(op->req, file, policy_format(op, true), NULL);
    node->is_vetted = result == 0;
    return result;
}

bool policy_allows_passthrough(struct operation *op, struct node *node, struct file *file)
{
    return is_due_for_encryption(op, node, file) == 0;
}

/* Where the source has no attributes, the choice lasts only as long as the node. */
int policy_note_choice(struct operation *op, const struct held *file, bool keeps_plain)
{
    int result = keeps_plain ? parent_encrypts(op, file->node) : 0;

    if (result < 0)
        return result;
    file->node->is_kept_plain = result;
    result = policy_write(op->req, &op->mount->store.source, file->fd,
                          result ? POLICY_PLAIN : POLICY_UNSET);
    return result == -EOPNOTSUPP ? 0 : result;
}

int policy_guards_move(struct operation *op, const struct held *from, const struct held *to)
{
    int encrypts = from->node == to->node ? 0 : policy_encrypts(op, to->fd);

    if (encrypts <= 0)
        return encrypts;
    encrypts = from->node ? policy_encrypts(op, from->fd) : 0;
    return encrypts < 0 ? encrypts : !encrypts;
}

static bool holds_ciphertext(struct operation *op, int fd)
{
    struct head head;

    return head_look(op->req, &head, &op->mount->store.source, fd) == 0 &&
           !head_format(&head)->is_plaintext && head.header.kind != HEADER_CONVERTING;
}

/* What cannot be examined is refused too: the copy that follows will name the cause. */
static int admit_entry(struct request *req, void *context, const struct walk_entry *entry)
{
    struct operation *op = context;

    if (entry->error)
        return -EXDEV;
    if (S_ISREG(entry->st.st_mode))
        return holds_ciphertext(op, entry->fd) ? 0 : -EXDEV;
    if (S_ISDIR(entry->st.st_mode))
        return policy_encrypts(op, entry->fd) > 0 ? 0 : -EXDEV;
    return 0;
}

int policy_admit(struct operation *op, int fd)
{
    int err;

    request_stall(op->req, true);
    err = tree_walk(op->req, fd, "", admit_entry, op);
    request_stall(op->req, false);
    return err;
}

static bool can_have_both_kinds(const struct source *source)
{
    return source->keyed && !source_hides_names(source);
}

int policy_note_vacancy(struct operation *op, const struct node *directory, const char *name,
                        struct node *occupant, const struct backing_stat *attr)
{
    if (!occupant || !can_have_both_kinds(&op->mount->store.source))
        return 0;
    return vacancies_note(&op->mount->vacancies, node_fingerprint(op->req->nodes, directory), name,
                          node_is_encrypted(op->req, occupant, attr));
}

bool policy_was_encrypted(struct operation *op, const struct node *directory, const char *name)
{
    return directory && can_have_both_kinds(&op->mount->store.source) &&
           vacancies_have(&op->mount->vacancies, node_fingerprint(op->req->nodes, directory), name);
}

int policy_encrypt_successor(struct operation *op, struct node *node)
{
    const struct format *format;
    struct backing_stat attr;
    int err = node_stat(op->req, node, &attr, &format);

    if (err || !S_ISREG(node->type) || !format->is_plaintext)
        return err;
    return convert_node(op, node, policy_format(op, true));
}
