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

enum {
  TFCKPT_META_INFO = 1,
  TFCKPT_META_SAVER = 3,
  TFCKPT_META_COLLECTION = 4,
  TFCKPT_META_SIGNATURE = 5,
  TFCKPT_META_ASSET = 6,
  TFCKPT_META_OBJECT_GRAPH = 7
};

/* The arms of a CollectionDef, each a message with a list of values. */
enum { TFCKPT_NODE_LIST = 1, TFCKPT_BYTES_LIST = 2, TFCKPT_LIST_VALUE = 1 };

enum {
  TFCKPT_VARIABLE_NAME = 1,
  TFCKPT_VARIABLE_INITIALIZER = 2,
  TFCKPT_VARIABLE_SNAPSHOT = 3,
  TFCKPT_VARIABLE_SLICE_INFO = 4,
  TFCKPT_VARIABLE_INITIAL_VALUE = 6
};

/* A SaveSliceInfoDef. */
enum {
  TFCKPT_SLICE_KEY = 1,
  TFCKPT_SLICE_FULL_SHAPE = 2,
  TFCKPT_SLICE_OFFSET = 3,
  TFCKPT_SLICE_SHAPE = 4
};

static inline bool tfckpt_is(tfckpt_bytes bytes, const char *word) {
  return tfckpt_bytes_equal(bytes, tfckpt_text(word));
}

static inline bool tfckpt_op_is_variable(tfckpt_bytes op) {
  return tfckpt_is(op, "VariableV2") || tfckpt_is(op, "VarHandleOp") || tfckpt_is(op, "Variable");
}

/* ---- Looking into messages. What is absent, or malformed, has NULL for its `data`. ---- */

/* Runs the statement that follows for each length-delimited `field` of that number. */
#define TFCKPT_EACH_FIELD(field, message, number)                   \
  for (tfckpt_field_walk field = {.wire = tfckpt_wire_of(message)}; \
       tfckpt_field_walk_next(&(field), number);)

typedef struct tfckpt_field_walk {
  tfckpt_wire wire;
  tfckpt_bytes bytes; /* the contents of the current field */
} tfckpt_field_walk;

bool tfckpt_field_walk_next(tfckpt_field_walk *walk, uint32_t number);

/* The contents of the last such field. */
tfckpt_bytes tfckpt_field_of(tfckpt_bytes message, uint32_t number);

/* The value of a key in a map field. */
tfckpt_bytes tfckpt_entry_in(tfckpt_bytes message, uint32_t number, const char *key);

/* Appends the values of a list of varints, packed or not, as an array of uint64_t. */
void tfckpt_numbers_of(tfckpt_bytes message, uint32_t number, tfckpt_buffer *out);

/* ---- Changing them ---- */

/* Appends a message less the fields of that number or, given a `key`, less that entry of the map.
 */
void tfckpt_put_without(tfckpt_buffer *out, tfckpt_bytes message, uint32_t number, const char *key);

void tfckpt_put_entry(tfckpt_buffer *out, uint32_t number, tfckpt_bytes key, tfckpt_bytes value);

#endif
