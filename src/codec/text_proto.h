/* Turns protobuf's text format into its wire format, so that one reader serves both. */
#ifndef TFCKPT_CODEC_TEXT_PROTO_H
#define TFCKPT_CODEC_TEXT_PROTO_H

#include "base/bytes.h"

typedef enum tfckpt_text_type {
  TFCKPT_TEXT_STRING,
  TFCKPT_TEXT_INT32,
  TFCKPT_TEXT_INT64,
  TFCKPT_TEXT_UINT32,
  TFCKPT_TEXT_UINT64,
  TFCKPT_TEXT_SINT64,
  TFCKPT_TEXT_FIXED64,
  TFCKPT_TEXT_BOOL,
  TFCKPT_TEXT_FLOAT,
  TFCKPT_TEXT_DOUBLE,
  TFCKPT_TEXT_DTYPE,
  TFCKPT_TEXT_ENUM,
  TFCKPT_TEXT_MESSAGE
} tfckpt_text_type;

/* A field of a message, or a value of an enum. A list of either ends with one that has no name. A
 * message that an Any spells out is a field of the Any, named by its URL in brackets. */
typedef struct tfckpt_schema {
  const char *name;
  const struct tfckpt_schema *members; /* of a message or an enum */
  tfckpt_text_type type;
  uint16_t number;
  bool packed;
} tfckpt_schema;

/* NULL if there is none. */
const tfckpt_schema *tfckpt_schema_find(const tfckpt_schema *members, tfckpt_bytes name);

/* The first field or enum value that the schema lacks, and that was therefore left out. */
typedef struct tfckpt_text_loss {
  size_t line; /* 0 if nothing was lost */
  char name[100];
} tfckpt_text_loss;

/* Appends the message to `out`. */
tfckpt_status tfckpt_text_to_wire(tfckpt_bytes text, const tfckpt_schema *fields,
                                  tfckpt_buffer *out, tfckpt_text_loss *loss, tfckpt_error *err);

#endif
