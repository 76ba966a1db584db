/* What is measured: operations, numbered as the FUSE protocol numbers them, and layers. */
#pragma once

#define PROF_OPS 54

enum prof_layer {
    PROF_TOTAL,
    PROF_FUSE,
    PROF_CRYPTO,
    PROF_BACKING,
    PROF_DAEMON,
    PROF_LAYERS,
};

/* NULL for a number that is no filesystem operation, such as the protocol's handshake. */
const char *prof_op_name(unsigned op);

const char *prof_layer_name(enum prof_layer layer);
