/* Making the graph agree with new keys.
 *
 * Each key claims that a path leads to an object. Where all the claims that pass an edge agree on
 * its new place, the object below it moves there whole, with its shared and valueless children.
 * Otherwise the edges further down are tried. In the end every claim is checked. */
#include "graph/object_graph.h"

typedef struct claim {
  tfckpt_bytes old_path, new_path;
  uint32_t object;
  const tfckpt_object_attribute *attribute;
} claim;

/* What the claims say of one edge. */
typedef struct vote {
  tfckpt_bytes place; /* the new path of the object below; NULL before the first claim */
  bool split;
  bool held; /* by a key that does not change */
  uint32_t edge;
} vote;

typedef struct rekeying {
  tfckpt_object_graph *graph;
  TFCKPT_VECTOR(claim) claims;
  vote *votes; /* one for each edge that was read */
  size_t vote_count;
  TFCKPT_VECTOR(vote) moves; /* a stack */
  uint32_t *heirs; /* for each object that was read: 1 + the one that it was merged into, or 0 */
} rekeying;

static tfckpt_status refuse(const tfckpt_object_attribute *attribute, const char *why,
                            tfckpt_error *err) {
  if (!attribute->new_key.data)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "'%.*s' would no longer lead to its object",
                       TFCKPT_BYTES_ARGS(attribute->key));
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "'%.*s' cannot become '%.*s': %s",
                     TFCKPT_BYTES_ARGS(attribute->key), TFCKPT_BYTES_ARGS(attribute->new_key), why);
}

static bool changes(const claim *made) {
  return !tfckpt_bytes_equal(made->old_path, made->new_path);
}

static bool has_empty_name(tfckpt_bytes path) {
  return tfckpt_starts_with(path, "/") || tfckpt_ends_with(path, "/") ||
         memmem(path.data, path.size, "//", 2);
}

static tfckpt_status add_claim(rekeying *work, claim made, tfckpt_error *err) {
  if (TFCKPT_MAX(made.old_path.size, made.new_path.size) > TFCKPT_OBJECT_PATH_MAX)
    return changes(&made) ? refuse(made.attribute, "the path is too long", err) : TFCKPT_OK;
  if (changes(&made) && has_empty_name(made.new_path) && !has_empty_name(made.old_path))
    return refuse(made.attribute, "an object on the path would have no name", err);
  if (tfckpt_object_graph_follow(work->graph, made.old_path) == made.object)
    return TFCKPT_PUSH(&work->claims, made) ? TFCKPT_OK : tfckpt_no_memory(err);
  /* A key need not spell a route, as when only its variable was renamed; it then moves nothing. */
  if (!changes(&made) || tfckpt_object_graph_follow(work->graph, made.new_path) == made.object)
    return TFCKPT_OK;
  return refuse(made.attribute, "the old key is no route to the object", err);
}

typedef struct slot_key {
  tfckpt_bytes variable, optimizer, name;
} slot_key;

static bool split_slot(tfckpt_bytes path, slot_key *out) {
  tfckpt_bytes rest;
  return tfckpt_key_split(path, TFCKPT_SLOT_MARK, &out->variable, &rest) &&
         tfckpt_key_split(rest, "/", &out->optimizer, &out->name);
}

/* A slot's key names two objects, but follows them rather than holds them in place. */
static tfckpt_status claim_slot(rekeying *work, claim whole, tfckpt_object_slot *slot,
                                tfckpt_error *err) {
  slot_key before, after;
  if (!changes(&whole)) return TFCKPT_OK;
  if (!split_slot(whole.old_path, &before) || !split_slot(whole.new_path, &after))
    return refuse(whole.attribute, "a slot's key is VARIABLE" TFCKPT_SLOT_MARK "OPTIMIZER/NAME",
                  err);
  claim parts[] = {{before.variable, after.variable, slot->variable, whole.attribute},
                   {before.optimizer, after.optimizer, slot->optimizer, whole.attribute}};
  for (size_t i = 0; i < TFCKPT_COUNT(parts); i++)
    if (changes(&parts[i])) TFCKPT_TRY(add_claim(work, parts[i], err));
  if (tfckpt_bytes_equal(before.name, after.name)) return TFCKPT_OK;
  slot->name = after.name;
  return tfckpt_object_graph_unescape(work->graph, &slot->name, err);
}

static tfckpt_status claim_attribute(rekeying *work, const tfckpt_object_attribute *attribute,
                                     tfckpt_error *err) {
  claim made = {.object = attribute->object, .attribute = attribute};
  tfckpt_bytes key = attribute->new_key.data ? attribute->new_key : attribute->key, name, new_name;
  if (!tfckpt_key_split(attribute->key, TFCKPT_ATTRIBUTE_MARK, &made.old_path, &name))
    return attribute->new_key.data ? refuse(attribute, "its object chose that key", err)
                                   : TFCKPT_OK;
  if (!tfckpt_key_split(key, TFCKPT_ATTRIBUTE_MARK, &made.new_path, &new_name) ||
      !tfckpt_bytes_equal(name, new_name))
    return refuse(attribute, "TensorFlow needs the ending from " TFCKPT_ATTRIBUTE_MARK " on", err);
  if (changes(&made) && !tfckpt_is_utf8(key)) return refuse(attribute, "it is not UTF-8", err);
  uint32_t slot = work->graph->objects.items[attribute->object].slot;
  if (slot != TFCKPT_NONE) return claim_slot(work, made, &work->graph->slots.items[slot], err);
  return add_claim(work, made, err);
}

/* Where a claim puts the object from which `rest` of its old path goes on; NULL for nowhere. */
static tfckpt_bytes place_of(const claim *made, tfckpt_bytes rest) {
  tfckpt_bytes path = made->new_path;
  if (!rest.size) return path;
  if (tfckpt_bytes_equal(path, rest)) return tfckpt_span(path.data, 0);
  size_t size = path.size > rest.size ? path.size - rest.size - 1 : 0;
  bool kept = size && path.data[size] == '/' && !memcmp(path.data + size + 1, rest.data, rest.size);
  return tfckpt_span(kept ? path.data : NULL, size);
}

static void cast_votes(rekeying *work, const claim *made) {
  bool stays = !changes(made);
  uint32_t object = 0;
  for (tfckpt_bytes rest = made->old_path; rest.size;) {
    uint32_t edge = tfckpt_object_graph_step(work->graph, object, tfckpt_path_take(&rest));
    tfckpt_bytes place = place_of(made, rest);
    vote *tally = &work->votes[edge];
    tally->split |= !place.data || (tally->place.data && !tfckpt_bytes_equal(tally->place, place));
    tally->held |= stays;
    if (!tally->place.data) tally->place = place.data ? place : made->new_path;
    tally->edge = edge;
    object = work->graph->edges.items[edge].to;
  }
}

static bool lift(rekeying *work, uint32_t edge) {
  work->graph->edges.items[edge].cut = true;
  return TFCKPT_PUSH(&work->moves, work->votes[edge]);
}

/* Lifts the first edge on a claim's path that is agreed on, unless another claim did. */
static bool lift_for(rekeying *work, const claim *made) {
  uint32_t object = 0;
  for (tfckpt_bytes rest = made->old_path; rest.size;) {
    uint32_t edge = tfckpt_object_graph_step(work->graph, object, tfckpt_path_take(&rest));
    if (edge == TFCKPT_NONE) break;
    if (!work->votes[edge].split) return lift(work, edge);
    object = work->graph->edges.items[edge].to;
  }
  return true;
}

/* An object whose place is taken hands its children over to the one that is there. */
static tfckpt_status merge(rekeying *work, uint32_t object, uint32_t heir, tfckpt_bytes place,
                           tfckpt_error *err) {
  tfckpt_object_graph *graph = work->graph;
  const tfckpt_object *moved = &graph->objects.items[object];
  if (moved->slot_count || moved->custom_saver || work->heirs[object])
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "two objects would be at '%.*s'",
                       TFCKPT_BYTES_ARGS(place));
  work->heirs[object] = heir + 1;
  uint32_t first = moved->first_edge;
  for (uint32_t edge = first; edge != TFCKPT_NONE; edge = graph->edges.items[edge].next)
    if (edge < work->vote_count && !graph->edges.items[edge].cut && work->votes[edge].place.data &&
        !work->votes[edge].split && !lift(work, edge))
      return tfckpt_no_memory(err);
  return TFCKPT_OK;
}

/* Whether an edge leads to a scope that no key will go through. */
static bool is_vacant(const rekeying *work, uint32_t edge) {
  const tfckpt_object *object = &work->graph->objects.items[work->graph->edges.items[edge].to];
  if (edge >= work->vote_count || object->attribute_count || object->slot_count ||
      object->custom_saver)
    return false;
  const vote *tally = &work->votes[edge];
  return !tally->place.data || (tally->split && !tally->held);
}

static tfckpt_status put_down(rekeying *work, vote move, tfckpt_error *err) {
  tfckpt_object_graph *graph = work->graph;
  uint32_t object = 0, moved = graph->edges.items[move.edge].to;
  for (tfckpt_bytes rest = move.place; rest.size;) {
    tfckpt_bytes name = tfckpt_path_take(&rest);
    TFCKPT_TRY(tfckpt_object_graph_unescape(graph, &name, err));
    uint32_t edge = tfckpt_object_graph_find(graph, object, name);
    if (edge != TFCKPT_NONE && !rest.size && is_vacant(work, edge)) {
      graph->edges.items[edge].cut = true;
      edge = TFCKPT_NONE;
    }
    uint32_t next = edge != TFCKPT_NONE ? graph->edges.items[edge].to
                    : rest.size         ? (uint32_t)graph->objects.count
                                        : moved;
    if (next == graph->objects.count && !tfckpt_object_graph_add_object(graph))
      return tfckpt_no_memory(err);
    tfckpt_object_edge link = {.name = name, .from = object, .to = next};
    if (edge == TFCKPT_NONE) TFCKPT_TRY(tfckpt_object_graph_link(graph, link, err));
    graph->objects.items[next].gained |= next != moved;
    object = next;
  }
  return object == moved ? TFCKPT_OK : merge(work, moved, object, move.place, err);
}

/* The children that no key goes through follow last, where their names are free. Keras 3 reaches
 * its layers by such edges once the weights are keyed under an optimizer. */
static tfckpt_status bequeath_unclaimed(rekeying *work, tfckpt_error *err) {
  tfckpt_object_graph *graph = work->graph;
  for (size_t i = 0; i < work->vote_count; i++) {
    tfckpt_object_edge edge = graph->edges.items[i];
    if (edge.cut || !work->heirs[edge.from] || work->votes[i].place.data) continue;
    edge.from = work->heirs[edge.from] - 1;
    edge.late = true;
    if (tfckpt_object_graph_find(graph, edge.from, edge.name) == TFCKPT_NONE)
      TFCKPT_TRY(tfckpt_object_graph_link(graph, edge, err));
  }
  return TFCKPT_OK;
}

/* The shortest place is on top, so that a scope is there before anything moves into it. */
static int compare_moves(const void *a, const void *b) {
  const vote *first = a, *second = b;
  int order = TFCKPT_COMPARE(second->place.size, first->place.size);
  return order ? order : TFCKPT_COMPARE(first->edge, second->edge);
}

static tfckpt_status rekey(rekeying *work, tfckpt_error *err) {
  tfckpt_object_graph *graph = work->graph;
  for (size_t i = 0; i < graph->attributes.count; i++)
    if (!graph->attributes.items[i].dropped)
      TFCKPT_TRY(claim_attribute(work, &graph->attributes.items[i], err));
  const claim *claims = work->claims.items;
  for (size_t i = 0; i < work->claims.count; i++) cast_votes(work, &claims[i]);
  for (size_t i = 0; i < work->claims.count; i++)
    if (changes(&claims[i]) && !lift_for(work, &claims[i])) return tfckpt_no_memory(err);
  tfckpt_sort(work->moves.items, work->moves.count, sizeof(vote), compare_moves);
  while (work->moves.count) TFCKPT_TRY(put_down(work, work->moves.items[--work->moves.count], err));
  for (size_t i = 0; i < work->claims.count; i++)
    if (tfckpt_object_graph_follow(graph, claims[i].new_path) != claims[i].object)
      return refuse(claims[i].attribute,
                    "another object is there, or other keys keep this one where it is", err);
  return bequeath_unclaimed(work, err);
}

tfckpt_status tfckpt_object_graph_rekey(tfckpt_object_graph *graph, tfckpt_error *err) {
  rekeying work = {.graph = graph,
                   .votes = TFCKPT_NEW(&graph->arena, vote, graph->edges.count),
                   .vote_count = graph->edges.count,
                   .heirs = TFCKPT_NEW(&graph->arena, uint32_t, graph->objects.count)};
  tfckpt_status st = work.votes && work.heirs ? rekey(&work, err) : tfckpt_no_memory(err);
  free(work.claims.items);
  free(work.moves.items);
  return st;
}
