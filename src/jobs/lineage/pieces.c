#include "jobs/lineage/pieces.h"

#include <ctype.h>

#include "graph/object_graph.h"
#include "views/union.h"

enum { MAX_SLASHES = 16 }; /* in what is garbled */

/* Takes off the end of `text` what it shares with `ending`, if that is all of either. */
static bool take_ending(tfckpt_bytes *text, tfckpt_bytes ending) {
  size_t shared = TFCKPT_MIN(text->size, ending.size);
  text->size -= shared;
  return !memcmp(text->data + text->size, ending.data + ending.size - shared, shared);
}

/* Whether a text is some end of "SCOPE/VARIABLE/part_N". */
static bool ends_a_part(tfckpt_bytes text, tfckpt_bytes variable) {
  size_t size = text.size;
  while (text.size && isdigit((unsigned char)text.data[text.size - 1])) text.size--;
  return text.size < size && take_ending(&text, tfckpt_text("/part_")) &&
         take_ending(&text, variable) && take_ending(&text, tfckpt_text("/"));
}

const tfckpt_tensor *tfckpt_piece_variable(const tfckpt_source *source,
                                           const tfckpt_tensor *tensor) {
  tfckpt_bytes scope, last;
  if (!tensor->rank || !tfckpt_key_split(tfckpt_name_of(tensor), "/", &scope, &last)) return NULL;
  tfckpt_bytes name = scope;
  for (int i = 0; i < MAX_SLASHES && tfckpt_key_split(name, "/", &name, &last); i++) {
    if (!ends_a_part(tfckpt_span(last.data, scope.size - name.size - 1), name)) continue;
    const tfckpt_tensor *variable = tfckpt_lookup(source, name);
    /* A factored slot has only the first axes. */
    if (variable && variable->rank >= tensor->rank &&
        tfckpt_shape_equal(tensor->rank, variable->shape, tensor->rank, tensor->shape))
      return variable;
  }
  return NULL;
}

/* Adds a piece's slices under a name made of all that the pieces of one slot have in common. */
static tfckpt_status add_piece(tfckpt_source *joined, tfckpt_source *source,
                               const tfckpt_tensor *piece, size_t variable, tfckpt_error *err) {
  tfckpt_bytes scope, slot;
  tfckpt_key_split(tfckpt_name_of(piece), "/", &scope, &slot);
  const char *name = tfckpt_arena_printf(&joined->arena, "%zu %zu %zu %d %s", variable, scope.size,
                                         piece->rank, (int)piece->dtype, slot.data);
  tfckpt_member *members = TFCKPT_NEW(&joined->arena, tfckpt_member, piece->slice_count);
  if (!name || !members) return tfckpt_no_memory(err);
  tfckpt_description description = {
      .name = tfckpt_text(name), .dtype = piece->dtype, .rank = piece->rank, .shape = piece->shape};
  for (size_t i = 0; i < piece->slice_count; i++) {
    description.slice = piece->slices[i];
    members[i] = (tfckpt_member){source, piece, &piece->slices[i]};
    description.slice.origin = &members[i];
    TFCKPT_TRY(tfckpt_source_add(joined, &description, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status finish(tfckpt_pieces *pieces, tfckpt_source *source, tfckpt_error *err) {
  tfckpt_source *joined = pieces->joined;
  TFCKPT_TRY(tfckpt_source_finish(joined, err));
  tfckpt_derivation *from = TFCKPT_NEW(&joined->arena, tfckpt_derivation, 1);
  pieces->wholes = TFCKPT_NEW(&joined->arena, const tfckpt_tensor *, source->entries.count);
  if (!from || !pieces->wholes) return tfckpt_no_memory(err);
  *from =
      (tfckpt_derivation){.source = source, .compute = tfckpt_members_assemble, .state = joined};
  for (size_t i = 0; i < joined->entries.count; i++) {
    tfckpt_tensor *whole = &joined->entries.items[i].tensor;
    tfckpt_entry_of(whole)->origin = from;
    for (size_t j = 0; j < whole->slice_count; j++)
      pieces->wholes[tfckpt_index_of(source, tfckpt_piece_at(whole, j))] = whole;
    tfckpt_hits hits = {0};
    tfckpt_status st = tfckpt_source_cover(joined, whole, NULL, &hits, NULL);
    free(hits.items);
    if (st == TFCKPT_NO_MEMORY) return tfckpt_no_memory(err);
    whole->complete = !st;
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_pieces_join(tfckpt_pieces *pieces, tfckpt_source *source, tfckpt_error *err) {
  *pieces = (tfckpt_pieces){0};
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    const tfckpt_tensor *variable = tensor->complete ? NULL : tfckpt_piece_variable(source, tensor);
    if (!variable) continue;
    if (!pieces->joined) TFCKPT_TRY(tfckpt_view_new_empty(source->path, &pieces->joined, err));
    TFCKPT_TRY(add_piece(pieces->joined, source, tensor, tfckpt_index_of(source, variable), err));
  }
  return pieces->joined ? finish(pieces, source, err) : TFCKPT_OK;
}
