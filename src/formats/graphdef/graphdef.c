/* A binary file is scanned, and its values stay in it. A text file is first turned into binary. */
#include "formats/graphdef/graphdef.h"

#include "graph/constant.h"
#include "graph/encoding.h"
#include "graph/proto.h"
#include "source/sweep.h"

/* No value that is really stored grows by more when read: an empty string goes from 1 to 17. */
enum { MOST_GROWTH = 17 };

typedef struct reader {
  tfckpt_stored *stored;
  tfckpt_scanner scanner;
  tfckpt_buffer name;
  tfckpt_name_list without_value;
  size_t variables;
} reader;

/* The last field of that number inside another, or {0}. */
static tfckpt_scanned_field find(tfckpt_scanner *scanner, tfckpt_scanned_field message,
                                 uint32_t number) {
  tfckpt_scanned_field found = {0};
  tfckpt_scanner_enter(scanner, message.offset, message.size);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);)
    if (field.tag == TFCKPT_TAG(number, BYTES)) found = field;
  return found;
}

/* Good until the scanner moves on. */
static tfckpt_bytes contents(tfckpt_scanner *scanner, tfckpt_scanned_field field) {
  tfckpt_scanner_enter(scanner, field.offset, field.size);
  const uint8_t *bytes = field.size ? tfckpt_scanner_peek(scanner, field.size) : NULL;
  return bytes ? tfckpt_span(bytes, field.size) : tfckpt_text("");
}

/* Moves to the next field of that number, from where the last one ended. `*field` starts as {0}. */
static bool next(tfckpt_scanner *scanner, tfckpt_scanned_field message, uint32_t number,
                 tfckpt_scanned_field *field) {
  scanner->position = field->tag ? field->offset + field->size : message.offset;
  scanner->end = message.offset + message.size;
  while (tfckpt_scanner_field(scanner, field))
    if (field->tag == TFCKPT_TAG(number, BYTES)) return true;
  return false;
}

static tfckpt_status add_const(reader *graph, tfckpt_scanned_field node, tfckpt_error *err) {
  tfckpt_scanner *scanner = &graph->scanner;
  tfckpt_bytes name = contents(scanner, find(scanner, node, TFCKPT_NODE_NAME));
  graph->name.size = 0;
  tfckpt_buffer_append(&graph->name, name.data, name.size);
  TFCKPT_TRY(tfckpt_buffer_check(&graph->name, err));
  name.data = tfckpt_buffer_text(&graph->name);

  tfckpt_scanned_field tensor = {0};
  for (tfckpt_scanned_field attr = {0}; next(scanner, node, TFCKPT_NODE_ATTR, &attr);)
    if (tfckpt_is(contents(scanner, find(scanner, attr, TFCKPT_ENTRY_KEY)), "value"))
      tensor = find(scanner, find(scanner, attr, TFCKPT_ENTRY_VALUE), TFCKPT_ATTR_TENSOR);
  if (!tensor.tag) {
    tfckpt_name_list_add(&graph->without_value, name);
    return scanner->status;
  }
  tfckpt_scanner_enter(scanner, tensor.offset, tensor.size);
  return tfckpt_constant_add(graph->stored, name, scanner, err);
}

static tfckpt_status add_graph(reader *graph, tfckpt_scanned_field message, tfckpt_error *err) {
  tfckpt_scanner *scanner = &graph->scanner;
  for (tfckpt_scanned_field node = {0}; next(scanner, message, TFCKPT_NODE_FIELD, &node);) {
    tfckpt_bytes op = contents(scanner, find(scanner, node, TFCKPT_NODE_OP));
    graph->variables += tfckpt_op_is_variable(op);
    if (tfckpt_is(op, "Const")) TFCKPT_TRY(add_const(graph, node, err));
  }
  return scanner->status;
}

static tfckpt_status add_file(reader *graph, tfckpt_graph_kind kind, tfckpt_error *err) {
  tfckpt_scanner *scanner = &graph->scanner;
  tfckpt_scanned_field file = {.size = scanner->end}, meta = {0};
  if (kind == TFCKPT_GRAPH_DEF) return add_graph(graph, file, err);
  if (kind == TFCKPT_META_GRAPH)
    meta = file;
  else if (!next(scanner, file, TFCKPT_INNER_GRAPH_FIELD, &meta))
    return scanner->status;
  for (tfckpt_scanned_field part = {0}; next(scanner, meta, TFCKPT_INNER_GRAPH_FIELD, &part);)
    TFCKPT_TRY(add_graph(graph, part, err));
  return scanner->status;
}

static tfckpt_status list_constants(tfckpt_stored *stored, tfckpt_graph_kind kind,
                                    const tfckpt_run *run, tfckpt_error *err) {
  tfckpt_file *file = stored->shards.items[0].file;
  reader graph = {.stored = stored, .scanner = tfckpt_scanner_of(file, 0, file->size, err)};
  tfckpt_status st = add_file(&graph, kind, err);
  if (st == TFCKPT_CORRUPT && graph.scanner.status)
    tfckpt_error_append(err, " (the file has %" PRIu64 " bytes, and may be truncated)", file->size);
  tfckpt_scanner_close(&graph.scanner);
  tfckpt_buffer_free(&graph.name);
  if (st) return st;
  if (graph.without_value.count)
    tfckpt_note(run, "%s: leaving out Const nodes that have no value: %s", file->path,
                tfckpt_name_list_text(&graph.without_value));
  if (graph.variables && kind == TFCKPT_SAVED_MODEL)
    return tfckpt_fail(err, TFCKPT_NOT_FOUND,
                       "it has %zu variable%s, but variables/variables.index is missing",
                       graph.variables, tfckpt_plural(graph.variables));
  if (graph.variables)
    tfckpt_note(run, "%s is not frozen: it does not hold the value%s of its %zu variable%s",
                file->path, tfckpt_plural(graph.variables), graph.variables,
                tfckpt_plural(graph.variables));
  TFCKPT_TRY(tfckpt_source_finish(&stored->source, err));
  uint64_t limit = TFCKPT_MAX_EXPANSION + MOST_GROWTH * file->size;
  if (tfckpt_weigh_source(&stored->source) > limit) stored->source.read_limit = limit;
  return tfckpt_source_check_overlaps(&stored->source, err);
}

/* The binary form of a text file, which lasts as long as the source. */
typedef struct translation {
  tfckpt_buffer bytes;
  tfckpt_file file;
} translation;

static void free_translation(tfckpt_stored *stored) {
  tfckpt_buffer_free(&((translation *)stored->context)->bytes);
}

static tfckpt_status attach(tfckpt_stored *stored, tfckpt_file *file,
                            tfckpt_graph_encoding encoding, tfckpt_error *err) {
  if (!encoding.is_text) return tfckpt_stored_add_shard(stored, file->path, file, err);
  translation *binary = TFCKPT_NEW(&stored->source.arena, translation, 1);
  if (!binary) return tfckpt_no_memory(err);
  stored->context = binary;
  stored->close = free_translation;
  tfckpt_text_loss harmless;
  TFCKPT_TRY(tfckpt_graph_text_to_wire(file, encoding.kind, &binary->bytes, &harmless, err));
  binary->file = tfckpt_memory_file(stored->source.path, binary->bytes.data, binary->bytes.size);
  return tfckpt_stored_add_shard(stored, file->path, &binary->file, err);
}

static bool probe(const tfckpt_sample *sample) {
  tfckpt_graph_encoding encoding;
  return tfckpt_graph_recognize(sample, &encoding);
}

static tfckpt_status open_graph(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                                tfckpt_error *err) {
  tfckpt_stored *stored;
  tfckpt_graph_encoding encoding;
  TFCKPT_TRY(tfckpt_stored_new(TFCKPT_FORMAT_GRAPHDEF, file->path, opening->store, &stored, err));
  tfckpt_status st = tfckpt_graph_identify(file, &encoding, err);
  if (!st) st = attach(stored, file, encoding, err);
  if (!st) st = list_constants(stored, encoding.kind, opening->options.run, err);
  st = tfckpt_blame_file(st, err);
  return tfckpt_source_hand_over(&stored->source, tfckpt_context(err, st, "%s", file->path), out);
}

const tfckpt_format_ops tfckpt_graphdef_format = {
    .format = TFCKPT_FORMAT_GRAPHDEF, .probe = probe, .open = open_graph};
