/* Selecting weights that several objects share. TensorFlow keys each by the first route that it
 * finds, so a scope's keys may leave out some of its weights. */
#include <ctype.h>

#include "jobs/edit/edit.h"

typedef struct place {
  bool holds;     /* a weight of interest lies below it, by own routes */
  bool hidden;    /* its own route has a private name in it */
  bool above;     /* a scope lies below it */
  uint32_t scope; /* from which the descent reached it, or 0 */
} place;

/* Breadth-first searches along the program's own attributes. */
typedef struct descent {
  const tfckpt_object_graph *graph;
  place *places;
  uint32_t *routes, *detours; /* as for tfckpt_object_graph_path */
  uint32_t *queue;
  size_t tail;
  tfckpt_arena arena;
} descent;

/* Keras lists every layer and variable again. By those lists, a pattern for "all but the head"
 * would reach the head. */
static bool is_bookkeeping(tfckpt_bytes name) {
  static const char *const NAMES[] = {"keras_api",      "signatures",
                                      "variables",      "trainable_variables",
                                      "_all_variables", "non_trainable_variables"};
  for (size_t i = 0; i < TFCKPT_COUNT(NAMES); i++)
    if (tfckpt_bytes_equal(name, tfckpt_text(NAMES[i]))) return true;
  return tfckpt_starts_with(name, "layer-") && isdigit((unsigned char)name.data[name.size - 1]);
}

static bool may_follow(const descent *walk, const tfckpt_object_edge *edge) {
  return edge->to && !walk->graph->objects.items[edge->to].optimizer && !is_bookkeeping(edge->name);
}

static uint32_t number_of(const descent *walk, const tfckpt_object_edge *edge) {
  return (uint32_t)(edge - walk->graph->edges.items) + 1;
}

/* 0 also for an object that has no route. */
static uint32_t parent_of(const descent *walk, uint32_t object) {
  return walk->routes[object] ? walk->graph->edges.items[walk->routes[object] - 1].from : 0;
}

static void find_routes(descent *walk) {
  walk->queue[walk->tail++] = 0;
  for (size_t head = 0; head < walk->tail; head++)
    TFCKPT_EACH_EDGE(edge, walk->graph, walk->queue[head]) {
      if (walk->routes[edge->to] || !may_follow(walk, edge)) continue;
      walk->routes[edge->to] = number_of(walk, edge);
      walk->places[edge->to].hidden =
          walk->places[edge->from].hidden || tfckpt_starts_with(edge->name, "_");
      walk->queue[walk->tail++] = edge->to;
    }
  walk->tail = 0;
}

/* The object of a weight, or the root. */
static uint32_t object_of(const descent *walk, const tfckpt_item *item) {
  return item->tie->purpose == TFCKPT_WEIGHT && item->tie->attribute != TFCKPT_NONE
             ? walk->graph->attributes.items[item->tie->attribute].object
             : 0;
}

static tfckpt_status begin(descent *walk, const tfckpt_editing *work, bool only_kept,
                           tfckpt_error *err) {
  walk->graph = &work->lineage.graph;
  size_t count = walk->graph->objects.count;
  if (!(walk->places = TFCKPT_NEW(&walk->arena, place, count)) ||
      !(walk->routes = TFCKPT_NEW(&walk->arena, uint32_t, count)) ||
      !(walk->detours = TFCKPT_NEW(&walk->arena, uint32_t, count)) ||
      !(walk->queue = TFCKPT_NEW(&walk->arena, uint32_t, count)))
    return tfckpt_no_memory(err);
  find_routes(walk);
  TFCKPT_EACH_ITEM(item, work) {
    uint32_t at = object_of(walk, item);
    if ((only_kept && item->dropped) || !walk->routes[at]) continue;
    for (; !walk->places[at].holds; at = parent_of(walk, at)) walk->places[at].holds = true;
  }
  return TFCKPT_OK;
}

static void visit(descent *walk, uint32_t object, uint32_t scope) {
  walk->places[object].scope = scope;
  walk->queue[walk->tail++] = object;
}

/* ---- Including ---- */

/* Searches an object's path and an ending. A path that is too long matches nothing. */
static tfckpt_status search_path(const descent *walk, tfckpt_pattern *pattern, uint32_t object,
                                 tfckpt_bytes ending, bool *found, tfckpt_error *err) {
  tfckpt_buffer text = {0};
  bool fits =
      !tfckpt_object_graph_path(walk->graph, object, walk->routes, walk->detours, &text, NULL);
  tfckpt_buffer_append(&text, ending.data, ending.size);
  tfckpt_status st = tfckpt_buffer_check(&text, err);
  *found = false;
  if (!st && fits) st = tfckpt_pattern_search(pattern, tfckpt_buffer_bytes(&text), found, err);
  tfckpt_buffer_free(&text);
  return st;
}

/* Keras 3 repeats its layers in private lists, so one of those counts only for weights of its own.
 */
static tfckpt_status enter_scopes(descent *walk, tfckpt_pattern *pattern, tfckpt_error *err) {
  for (uint32_t object = 0; object < walk->graph->objects.count; object++) {
    const place *own = &walk->places[object];
    bool found = false;
    if (walk->routes[object] && (own->holds || !own->hidden))
      TFCKPT_TRY(search_path(walk, pattern, object, tfckpt_text("/"), &found, err));
    if (!found) continue;
    visit(walk, object, object);
    for (uint32_t at = parent_of(walk, object); !walk->places[at].above; at = parent_of(walk, at))
      walk->places[at].above = true;
  }
  return TFCKPT_OK;
}

/* Whether an object is the scope's parent, or further up. */
static bool encloses(const descent *walk, uint32_t object, uint32_t scope) {
  if (!walk->places[object].above) return false;
  while (scope && scope != object) scope = parent_of(walk, scope);
  return scope == object;
}

static void descend(descent *walk, bool by_detours) {
  for (size_t head = 0; head < walk->tail; head++)
    TFCKPT_EACH_EDGE(edge, walk->graph, walk->queue[head]) {
      uint32_t scope = walk->places[edge->from].scope;
      if (walk->places[edge->to].scope || !may_follow(walk, edge)) continue;
      if (by_detours ? encloses(walk, edge->to, scope)
                     : walk->routes[edge->to] != number_of(walk, edge))
        continue;
      if (by_detours) walk->detours[edge->to] = number_of(walk, edge);
      visit(walk, edge->to, scope);
    }
}

/* The weight by whose path an item is keyed, or the root; and what follows that path. */
static uint32_t subject_of(const tfckpt_editing *work, const descent *walk, const tfckpt_item *item,
                           tfckpt_bytes *ending) {
  const tfckpt_item *variable = tfckpt_item_variable(work, item);
  tfckpt_bytes path, rest;
  bool is_slot = variable && tfckpt_key_split(item->name, TFCKPT_SLOT_MARK, &path, &rest);
  if (!is_slot && !tfckpt_key_split(item->name, TFCKPT_ATTRIBUTE_MARK, &path, &rest)) return 0;
  *ending = tfckpt_span(item->name.data + path.size, item->name.size - path.size);
  return object_of(walk, is_slot ? variable : item);
}

static tfckpt_status match_reached(tfckpt_editing *work, const descent *walk,
                                   const tfckpt_rule *rule, tfckpt_pattern *pattern, bool *any,
                                   tfckpt_error *err) {
  tfckpt_name_list shared = {0};
  TFCKPT_EACH_ITEM(item, work) {
    tfckpt_bytes ending = {0};
    uint32_t object = subject_of(work, walk, item, &ending);
    if (item->rule == rule || !walk->places[object].scope) continue;
    bool found;
    TFCKPT_TRY(search_path(walk, pattern, object, ending, &found, err));
    if (!found) continue;
    item->rule = rule;
    *any = true;
    if (object_of(walk, item) && !item->under_optimizer) tfckpt_name_list_add(&shared, item->name);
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
  if (!st) st = enter_scopes(&walk, pattern, err);
  if (!st) {
    /* What lies in a scope by its own route goes by that, so that the pattern can leave it out. */
    descend(&walk, false);
    descend(&walk, true);
    st = match_reached(work, &walk, rule, pattern, any, err);
  }
  tfckpt_arena_free(&walk.arena);
  return st;
}

/* ---- Excluding ---- */

static void visit_if_emptied(descent *walk, const tfckpt_object_edge *edge) {
  const place *target = &walk->places[edge->to];
  if (!target->holds && !target->scope && may_follow(walk, edge)) visit(walk, edge->to, edge->to);
}

static void note_reached(const tfckpt_editing *work, descent *walk) {
  for (size_t i = 0; i < walk->graph->edges.count; i++) {
    const tfckpt_object_edge *edge = &walk->graph->edges.items[i];
    const place *user = &walk->places[edge->from];
    if (user->holds && !user->hidden && parent_of(walk, edge->to) != edge->from)
      visit_if_emptied(walk, edge);
  }
  for (size_t head = 0; head < walk->tail; head++)
    TFCKPT_EACH_EDGE(edge, walk->graph, walk->queue[head]) {
      visit_if_emptied(walk, edge);
    }
  tfckpt_name_list shared = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (item->dropped && item->rule && walk->places[object_of(walk, item)].scope)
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
