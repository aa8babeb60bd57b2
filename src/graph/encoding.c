#include "graph/encoding.h"

#include "codec/graph_schema.h"
#include "codec/scanner.h"
#include "codec/text_tokens.h"
#include "graph/proto.h"

/* How far to look: for a field in its message, into a name, and past the comments of a text. */
enum { MOST_FIELDS = 16, MOST_LETTERS = 256, MOST_TEXT = 64 * 1024 };

static const tfckpt_schema *const SCHEMAS[] = {[TFCKPT_GRAPH_DEF] = tfckpt_graph_def_schema,
                                               [TFCKPT_META_GRAPH] = tfckpt_meta_graph_schema,
                                               [TFCKPT_SAVED_MODEL] = tfckpt_saved_model_schema};

/* Narrows the scanner to the first field of that number, or to what a truncated file has of it. */
static bool descend(tfckpt_scanner *scanner, uint32_t number) {
  tfckpt_scanned_field field;
  for (int i = 0; i < MOST_FIELDS; i++) {
    uint64_t start = scanner->position;
    if (tfckpt_scanner_varint(scanner) == TFCKPT_TAG(number, BYTES)) {
      uint64_t size = tfckpt_scanner_varint(scanner), left = scanner->end - scanner->position;
      tfckpt_scanner_enter(scanner, scanner->position, TFCKPT_MIN(size, left));
      return !scanner->status;
    }
    scanner->position = start;
    if (!tfckpt_scanner_field(scanner, &field)) break;
  }
  return false;
}

static bool is_letter_or_digit(uint8_t c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* Whether a field of the first node is a word of letters, digits and such punctuation. */
static bool first_node_has_word(const tfckpt_sample *sample, tfckpt_graph_kind kind,
                                uint32_t number, const char *punctuation) {
  tfckpt_error cause;
  tfckpt_scanner scanner = tfckpt_scanner_of(sample->file, 0, sample->file->size, &cause);
  bool found = true;
  for (int level = kind; found && level > TFCKPT_GRAPH_DEF; level--)
    found = descend(&scanner, TFCKPT_INNER_GRAPH_FIELD);
  found = found && descend(&scanner, TFCKPT_NODE_FIELD) && descend(&scanner, number);
  size_t size = found ? TFCKPT_MIN(scanner.end - scanner.position, MOST_LETTERS) : 0;
  const uint8_t *word = size ? tfckpt_scanner_peek(&scanner, size) : NULL;
  for (size_t i = 0; word && i < size; i++)
    if (!is_letter_or_digit(word[i]) && !(word[i] && strchr(punctuation, word[i]))) word = NULL;
  return tfckpt_sample_witness(sample, tfckpt_scanner_close(&scanner), &cause) && word;
}

/* Whether the text opens a message of the schema with a field of that message, perhaps after
 * numbers and empty messages. */
static bool text_follows(tfckpt_bytes text, const tfckpt_schema *fields) {
  tfckpt_tokens tokens = tfckpt_tokens_of(text);
  for (const tfckpt_schema *field; (field = tfckpt_schema_find(fields, tokens.text));) {
    tfckpt_tokens_next(&tokens);
    tfckpt_tokens_accept(&tokens, ':');
    tfckpt_tokens_accept(&tokens, '[');
    if (field->members) {
      if (!tfckpt_tokens_accept(&tokens, '{') && !tfckpt_tokens_accept(&tokens, '<')) break;
      if (tokens.kind == TFCKPT_TOKEN_WORD) return tfckpt_schema_find(field->members, tokens.text);
    }
    tfckpt_tokens_next(&tokens);
    if (!tfckpt_tokens_accept(&tokens, ',')) tfckpt_tokens_accept(&tokens, ';');
  }
  return false;
}

bool tfckpt_graph_recognize(const tfckpt_sample *sample, tfckpt_graph_encoding *out) {
  if (tfckpt_sample_foreign_kind(sample)) return false;
  tfckpt_file *file = sample->file;
  tfckpt_arena arena = {0};
  tfckpt_bytes text = sample->head;
  const uint8_t *more = NULL;
  tfckpt_error cause;
  size_t size = TFCKPT_MIN(file->size, MOST_TEXT);
  if (memchr(text.data, '#', text.size) &&
      tfckpt_sample_witness(sample, tfckpt_file_view(file, 0, size, &arena, &more, &cause), &cause))
    text = tfckpt_span(more, size);
  bool found = false;
  for (size_t kind = 0; !found && kind < TFCKPT_COUNT(SCHEMAS); kind++) {
    *out = (tfckpt_graph_encoding){(tfckpt_graph_kind)kind, text_follows(text, SCHEMAS[kind])};
    found = out->is_text || (first_node_has_word(sample, out->kind, TFCKPT_NODE_NAME, "._-/>") &&
                             first_node_has_word(sample, out->kind, TFCKPT_NODE_OP, "._-/><"));
  }
  tfckpt_arena_free(&arena);
  return found;
}

tfckpt_status tfckpt_graph_identify(tfckpt_file *file, tfckpt_graph_encoding *out,
                                    tfckpt_error *err) {
  tfckpt_sample sample;
  TFCKPT_TRY(tfckpt_sample_take(file, &sample, err));
  bool is_graph = tfckpt_graph_recognize(&sample, out);
  TFCKPT_TRY(tfckpt_sample_check(&sample, err));
  if (!is_graph) {
    const char *kind = tfckpt_sample_foreign_kind(&sample);
    return tfckpt_fail(err, TFCKPT_CORRUPT, "not a graph: it is %s",
                       kind ? kind : "no GraphDef, MetaGraphDef or SavedModel that has nodes");
  }
  if (file->size <= TFCKPT_MAX_GRAPH_BYTES) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT, "it has %" PRIu64 " bytes, and a graph is limited to 2 GiB",
                     file->size);
}

tfckpt_status tfckpt_graph_text_to_wire(tfckpt_file *file, tfckpt_graph_kind kind,
                                        tfckpt_buffer *out, tfckpt_text_loss *loss,
                                        tfckpt_error *err) {
  tfckpt_arena arena = {0};
  const uint8_t *text;
  tfckpt_status st = tfckpt_file_view(file, 0, file->size, &arena, &text, err);
  if (!st) st = tfckpt_text_to_wire(tfckpt_span(text, file->size), SCHEMAS[kind], out, loss, err);
  tfckpt_arena_free(&arena);
  return st;
}
