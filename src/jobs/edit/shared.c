/* Selecting weights that several objects share. TensorFlow keys each by the first route that it
 * finds, so a scope's keys may leave out some of its weights. */
#include "jobs/edit/edit.h"

/* A breadth-first search that stays out of optimizers. */
typedef struct descent {
  const tfckpt_object_graph *graph;
  bool *holds; /* the own route of some weight of interest goes through the object */
  bool *seen;
  uint32_t *detours; /* as for tfckpt_object_graph_path */
  uint32_t *queue;
  size_t tail;
  tfckpt_arena arena;
} descent;

/* The object of a weight, or TFCKPT_NONE. */
static uint32_t object_of(const tfckpt_editing *work, const tfckpt_item *item) {
  return item->tie->purpose == TFCKPT_WEIGHT && item->tie->attribute != TFCKPT_NONE
             ? work->lineage.graph.attributes.items[item->tie->attribute].object
             : TFCKPT_NONE;
}

static uint32_t parent_of(const tfckpt_object_graph *graph, uint32_t object) {
  uint32_t route = graph->objects.items[object].route;
  return route == TFCKPT_NONE ? TFCKPT_NONE : graph->edges.items[route].from;
}

static tfckpt_status begin(descent *walk, const tfckpt_editing *work, bool only_kept,
                           tfckpt_error *err) {
  const tfckpt_object_graph *graph = walk->graph = &work->lineage.graph;
  size_t count = graph->objects.count;
  if (!(walk->holds = TFCKPT_NEW(&walk->arena, bool, count)) ||
      !(walk->seen = TFCKPT_NEW(&walk->arena, bool, count)) ||
      !(walk->detours = TFCKPT_NEW(&walk->arena, uint32_t, count)) ||
      !(walk->queue = TFCKPT_NEW(&walk->arena, uint32_t, count)))
    return tfckpt_no_memory(err);
  TFCKPT_EACH_ITEM(item, work) {
    if (only_kept && item->dropped) continue;
    for (uint32_t at = object_of(work, item); at != TFCKPT_NONE && !walk->holds[at];
         at = parent_of(graph, at))
      walk->holds[at] = true;
  }
  return TFCKPT_OK;
}

static bool visit(descent *walk, uint32_t object) {
  if (!object || walk->seen[object] || walk->graph->objects.items[object].optimizer) return false;
  walk->queue[walk->tail++] = object;
  return walk->seen[object] = true;
}

static void descend(descent *walk) {
  for (size_t head = 0; head < walk->tail; head++)
    TFCKPT_EACH_EDGE(edge, walk->graph, walk->queue[head]) {
      if (visit(walk, edge->to))
        walk->detours[edge->to] = (uint32_t)(edge - walk->graph->edges.items) + 1;
    }
}

static bool was_reached(const descent *walk, uint32_t object) {
  return object != TFCKPT_NONE && walk->seen[object];
}

/* Searches an object's path and an ending. A path that is too long matches nothing. */
static tfckpt_status search_path(const descent *walk, tfckpt_pattern *pattern, uint32_t object,
                                 tfckpt_bytes ending, bool *found, tfckpt_error *err) {
  tfckpt_buffer text = {0};
  bool fits = !tfckpt_object_graph_path(walk->graph, object, walk->detours, &text, NULL);
  tfckpt_buffer_append(&text, ending.data, ending.size);
  tfckpt_status st = tfckpt_buffer_check(&text, err);
  *found = false;
  if (!st && fits) st = tfckpt_pattern_search(pattern, tfckpt_buffer_bytes(&text), found, err);
  tfckpt_buffer_free(&text);
  return st;
}

/* Where keys match too, only a scope with weights of its own counts. Keras lists every variable and
 * layer a second time, and by those lists a pattern for "all but the head" would reach the head. */
static tfckpt_status enter_scopes(descent *walk, tfckpt_pattern *pattern, bool keys_match,
                                  tfckpt_error *err) {
  for (uint32_t object = 0; object < walk->graph->objects.count; object++) {
    bool found = false;
    if ((walk->holds[object] || !keys_match) && parent_of(walk->graph, object) != TFCKPT_NONE)
      TFCKPT_TRY(search_path(walk, pattern, object, tfckpt_text("/"), &found, err));
    if (found) visit(walk, object);
  }
  return TFCKPT_OK;
}

static tfckpt_status match_reached(tfckpt_editing *work, const descent *walk,
                                   const tfckpt_rule *rule, tfckpt_pattern *pattern, bool *any,
                                   tfckpt_error *err) {
  tfckpt_name_list shared = {0};
  TFCKPT_EACH_ITEM(item, work) {
    uint32_t object = object_of(work, item);
    tfckpt_bytes path, attribute;
    if (item->rule == rule || !was_reached(walk, object) ||
        !tfckpt_key_split(item->name, TFCKPT_ATTRIBUTE_MARK, &path, &attribute))
      continue;
    bool found;
    tfckpt_bytes ending = tfckpt_span(item->name.data + path.size, item->name.size - path.size);
    TFCKPT_TRY(search_path(walk, pattern, object, ending, &found, err));
    if (!found) continue;
    item->rule = rule;
    *any = true;
    if (!item->under_optimizer) tfckpt_name_list_add(&shared, item->name);
  }
  if (shared.count)
    tfckpt_note(work->run, "%s also keeps %zu shared weight%s, keyed by another path: %s",
                rule->spelling, shared.count, tfckpt_plural(shared.count),
                tfckpt_name_list_text(&shared));
  return TFCKPT_OK;
}

tfckpt_status tfckpt_editing_match_shared(tfckpt_editing *work, const tfckpt_rule *rule,
                                          tfckpt_pattern *pattern, bool *any, tfckpt_error *err) {
  if (!work->lineage.graph.objects.count) return TFCKPT_OK;
  descent walk = {0};
  tfckpt_status st = begin(&walk, work, false, err);
  if (!st) st = enter_scopes(&walk, pattern, *any, err);
  if (!st) descend(&walk);
  if (!st) st = match_reached(work, &walk, rule, pattern, any, err);
  tfckpt_arena_free(&walk.arena);
  return st;
}

static void note_reached(const tfckpt_editing *work, descent *walk) {
  const tfckpt_object_graph *graph = walk->graph;
  for (size_t i = 0; i < graph->edges.count; i++) {
    const tfckpt_object_edge *edge = &graph->edges.items[i];
    if (walk->holds[edge->from] && parent_of(graph, edge->to) != edge->from) visit(walk, edge->to);
  }
  descend(walk);
  tfckpt_name_list shared = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (item->dropped && item->rule && was_reached(walk, object_of(work, item)))
      tfckpt_name_list_add(&shared, item->name);
  }
  if (shared.count)
    tfckpt_note(work->run,
                "--exclude drops %zu weight%s shared with objects that stay: %s; --include keeps "
                "all that an object reaches",
                shared.count, tfckpt_plural(shared.count), tfckpt_name_list_text(&shared));
}

tfckpt_status tfckpt_editing_note_excluded_shared(const tfckpt_editing *work, tfckpt_error *err) {
  if (!work->lineage.graph.objects.count) return TFCKPT_OK;
  descent walk = {0};
  tfckpt_status st = begin(&walk, work, true, err);
  if (!st) note_reached(work, &walk);
  tfckpt_arena_free(&walk.arena);
  return st;
}
