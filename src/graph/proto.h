/* What TensorFlow's graph messages call things: the numbers of fields, and the names of ops. */
#ifndef TFCKPT_GRAPH_PROTO_H
#define TFCKPT_GRAPH_PROTO_H

#include "codec/wire.h"

/* A SavedModel holds MetaGraphDefs, and each of those a GraphDef, in fields of the same number. */
enum { TFCKPT_INNER_GRAPH_FIELD = 2, TFCKPT_NODE_FIELD = 1 };

enum {
  TFCKPT_NODE_NAME = 1,
  TFCKPT_NODE_OP = 2,
  TFCKPT_NODE_INPUT = 3,
  TFCKPT_NODE_DEVICE = 4,
  TFCKPT_NODE_ATTR = 5,
  TFCKPT_NODE_FULL_TYPE = 7
};

/* The entry of any map. */
enum { TFCKPT_ENTRY_KEY = 1, TFCKPT_ENTRY_VALUE = 2 };

/* An AttrValue. Its list has the same numbers. */
enum {
  TFCKPT_ATTR_LIST = 1,
  TFCKPT_ATTR_STRING = 2,
  TFCKPT_ATTR_INT = 3,
  TFCKPT_ATTR_TYPE = 6,
  TFCKPT_ATTR_SHAPE = 7,
  TFCKPT_ATTR_TENSOR = 8
};

enum {
  TFCKPT_TENSOR_DTYPE = 1,
  TFCKPT_TENSOR_SHAPE = 2,
  TFCKPT_TENSOR_CONTENT = 4,
  TFCKPT_TENSOR_STRINGS = 8,
  TFCKPT_TENSOR_VARIANTS = 15,
  TFCKPT_TENSOR_FLOAT8S = 18
};

static inline bool tfckpt_is(tfckpt_bytes bytes, const char *word) {
  return tfckpt_bytes_equal(bytes, tfckpt_text(word));
}

static inline bool tfckpt_op_is_variable(tfckpt_bytes op) {
  return tfckpt_is(op, "VariableV2") || tfckpt_is(op, "VarHandleOp") || tfckpt_is(op, "Variable");
}

#endif
