/* Which message a graph file holds, and in which of protobuf's two forms. None has a magic number.
 */
#ifndef TFCKPT_GRAPH_ENCODING_H
#define TFCKPT_GRAPH_ENCODING_H

#include "codec/text_proto.h"
#include "storage/sample.h"
#include "tfckpt/graph.h"

/* Protobuf's own limit on a message. Text is held to it too. */
#define TFCKPT_MAX_GRAPH_BYTES ((uint64_t)INT32_MAX)

typedef struct tfckpt_graph_encoding {
  tfckpt_graph_kind kind;
  bool is_text;
} tfckpt_graph_encoding;

/* Whether the file starts as a graph does. What follows may be damaged. */
bool tfckpt_graph_recognize(const tfckpt_sample *sample, tfckpt_graph_encoding *out);

/* The same, but says what else the file is, and refuses one that is too large. No message of these
 * two names the file. */
tfckpt_status tfckpt_graph_identify(tfckpt_file *file, tfckpt_graph_encoding *out,
                                    tfckpt_error *err);

/* Appends the binary form of a text file. */
tfckpt_status tfckpt_graph_text_to_wire(tfckpt_file *file, tfckpt_graph_kind kind,
                                        tfckpt_buffer *out, tfckpt_text_loss *loss,
                                        tfckpt_error *err);

#endif
