/* The keys of an object graph, and the routes that they spell. */
#include "graph/object_graph.h"

bool tfckpt_key_split(tfckpt_bytes text, const char *mark, tfckpt_bytes *before,
                      tfckpt_bytes *after) {
  size_t size = strlen(mark);
  for (size_t end = text.size; end >= size; end--) {
    const char *at = text.data + end - size;
    if (at[0] != mark[0] || memcmp(at, mark, size) != 0) continue;
    *before = tfckpt_span(text.data, end - size);
    *after = tfckpt_span(text.data + end, text.size - end);
    return true;
  }
  return false;
}

tfckpt_bytes tfckpt_path_take(tfckpt_bytes *path) {
  const char *slash = memchr(path->data, '/', path->size);
  tfckpt_bytes name = {path->data, slash ? (size_t)(slash - path->data) : path->size};
  size_t taken = name.size + (slash != NULL);
  *path = tfckpt_span(path->data + taken, path->size - taken);
  return name;
}

tfckpt_bytes tfckpt_path_unescape(tfckpt_bytes escaped, char *out) {
  size_t size = 0;
  for (const char *at = escaped.data, *end = at + escaped.size; at < end; at++) {
    bool escape = at[0] == '.' && at + 1 < end && (at[1] == '.' || at[1] == 'S');
    if (escape) at++;
    out[size++] = (char)(escape && *at == 'S' ? '/' : *at);
  }
  return tfckpt_span(out, size);
}

tfckpt_status tfckpt_object_graph_unescape(tfckpt_object_graph *graph, tfckpt_bytes *name,
                                           tfckpt_error *err) {
  char *room = tfckpt_arena_alloc(&graph->arena, name->size, 1);
  if (!room) return tfckpt_no_memory(err);
  *name = tfckpt_path_unescape(*name, room);
  return TFCKPT_OK;
}

/* An edge is indexed under its object's number, followed by its name. */
static tfckpt_status index_edge(tfckpt_object_graph *graph, uint32_t index, bool replace,
                                tfckpt_error *err) {
  const tfckpt_object_edge *edge = &graph->edges.items[index];
  size_t size = sizeof edge->from + edge->name.size;
  char *key = tfckpt_arena_alloc(&graph->arena, size, 1);
  if (!key) return tfckpt_no_memory(err);
  tfckpt_store32(key, edge->from);
  memcpy(key + sizeof edge->from, edge->name.data, edge->name.size);
  size_t *known = tfckpt_map_insert(&graph->edge_of_name, tfckpt_span(key, size), index);
  if (known && replace) *known = index;
  return known ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_object_graph_index(tfckpt_object_graph *graph, tfckpt_error *err) {
  if (graph->edge_of_name.count) return TFCKPT_OK;
  for (uint32_t i = 0; i < graph->edges.count; i++) TFCKPT_TRY(index_edge(graph, i, false, err));
  return TFCKPT_OK;
}

static uint32_t look_up(const tfckpt_object_graph *graph, uint32_t object, tfckpt_bytes name,
                        bool escaped) {
  char key[sizeof object + TFCKPT_OBJECT_PATH_MAX], *rest = key + sizeof object;
  if (name.size > TFCKPT_OBJECT_PATH_MAX) return TFCKPT_NONE;
  tfckpt_store32(key, object);
  if (escaped)
    name = tfckpt_path_unescape(name, rest);
  else
    memcpy(rest, name.data, name.size);
  const size_t *edge =
      tfckpt_map_find(&graph->edge_of_name, tfckpt_span(key, sizeof object + name.size));
  return edge && !graph->edges.items[*edge].cut ? (uint32_t)*edge : TFCKPT_NONE;
}

uint32_t tfckpt_object_graph_find(const tfckpt_object_graph *graph, uint32_t object,
                                  tfckpt_bytes name) {
  return look_up(graph, object, name, false);
}

uint32_t tfckpt_object_graph_step(const tfckpt_object_graph *graph, uint32_t object,
                                  tfckpt_bytes name) {
  return look_up(graph, object, name, true);
}

static uint32_t descend(const tfckpt_object_graph *graph, uint32_t object, tfckpt_bytes *path) {
  uint32_t edge = tfckpt_object_graph_step(graph, object, tfckpt_path_take(path));
  return edge == TFCKPT_NONE ? TFCKPT_NONE : graph->edges.items[edge].to;
}

uint32_t tfckpt_object_graph_follow(const tfckpt_object_graph *graph, tfckpt_bytes path) {
  uint32_t object = 0;
  while (path.size && object != TFCKPT_NONE) object = descend(graph, object, &path);
  return object;
}

bool tfckpt_object_graph_under_optimizer(const tfckpt_object_graph *graph, tfckpt_bytes key) {
  for (uint32_t object = 0; key.size && object != TFCKPT_NONE;
       object = descend(graph, object, &key))
    if (graph->objects.items[object].optimizer) return true;
  return false;
}

tfckpt_status tfckpt_object_graph_link(tfckpt_object_graph *graph, tfckpt_object_edge edge,
                                       tfckpt_error *err) {
  tfckpt_object *parent = &graph->objects.items[edge.from];
  edge.next = parent->first_edge;
  if (!TFCKPT_PUSH(&graph->edges, edge)) return tfckpt_no_memory(err);
  parent->first_edge = (uint32_t)graph->edges.count - 1;
  return index_edge(graph, parent->first_edge, true, err);
}

tfckpt_status tfckpt_object_graph_path(const tfckpt_object_graph *graph, uint32_t object,
                                       const uint32_t *routes, const uint32_t *detours,
                                       tfckpt_buffer *out, tfckpt_error *err) {
  /* A route is known from its end, so the text grows backwards. */
  char text[TFCKPT_OBJECT_PATH_MAX], *const end = text + sizeof text, *at = end;
  while (object) {
    if (detours && !detours[object]) detours = NULL;
    const uint32_t *chosen = detours ? detours : routes;
    const tfckpt_object_edge *edge =
        &graph->edges.items[chosen ? chosen[object] - 1 : graph->objects.items[object].route];
    if (2 * edge->name.size + 1 > (size_t)(at - text))
      return tfckpt_fail(err, TFCKPT_LIMIT, "its path in the object graph is over %d bytes long",
                         TFCKPT_OBJECT_PATH_MAX);
    for (size_t i = edge->name.size; i-- > 0;) {
      char byte = edge->name.data[i];
      *--at = (char)(byte == '/' ? 'S' : byte);
      if (byte == '/' || byte == '.') *--at = '.';
    }
    object = edge->from;
    if (object) *--at = '/';
  }
  tfckpt_buffer_append(out, at, (size_t)(end - at));
  return tfckpt_buffer_check(out, err);
}
