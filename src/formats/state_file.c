#include "formats/state_file.h"

#include <time.h>

#include "codec/text_tokens.h"
#include "storage/path.h"
#include "storage/sample.h"

#define MAX_SIZE (64 * TFCKPT_MIB)

#define LATEST "model_checkpoint_path"
#define ALL "all_model_checkpoint_paths"
#define TIMESTAMPS "all_model_checkpoint_timestamps"
#define LAST_PRESERVED "last_preserved_timestamp"

typedef struct parser {
  tfckpt_tokens tokens;
  tfckpt_arena *arena;
  tfckpt_state state;
  TFCKPT_VECTOR(tfckpt_recorded_path) all;
  TFCKPT_VECTOR(const char *) timestamps;
  tfckpt_buffer unescaped, typed;
} parser;

static tfckpt_status expected(const parser *p, const char *what, tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_CORRUPT, "line %zu: expected %s", p->tokens.line, what);
}

static tfckpt_status parse_path(parser *p, tfckpt_recorded_path *out, tfckpt_error *err) {
  if (p->tokens.kind != TFCKPT_TOKEN_STRING) return expected(p, "a path in straight quotes", err);
  bool valid = true;
  p->unescaped.size = p->typed.size = 0;
  for (; p->tokens.kind == TFCKPT_TOKEN_STRING; tfckpt_tokens_next(&p->tokens)) {
    valid &= tfckpt_text_unescape(p->tokens.text, &p->unescaped);
    tfckpt_buffer_append(&p->typed, p->tokens.text.data, p->tokens.text.size);
  }
  out->as_typed = tfckpt_arena_string(p->arena, tfckpt_buffer_bytes(&p->typed));
  out->path =
      valid ? tfckpt_arena_string(p->arena, tfckpt_buffer_bytes(&p->unescaped)) : out->as_typed;
  return out->path && out->as_typed && !p->typed.failed && !p->unescaped.failed
             ? TFCKPT_OK
             : tfckpt_no_memory(err);
}

static tfckpt_status parse_timestamp(parser *p, const char **out, tfckpt_error *err) {
  if (p->tokens.kind != TFCKPT_TOKEN_WORD) return expected(p, "a number", err);
  *out = tfckpt_arena_string(p->arena, p->tokens.text);
  tfckpt_tokens_next(&p->tokens);
  return *out ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status parse_value(parser *p, tfckpt_bytes field, tfckpt_error *err) {
  tfckpt_recorded_path item = {0};
  if (tfckpt_bytes_equal(field, tfckpt_text(LATEST))) return parse_path(p, &p->state.latest, err);
  if (tfckpt_bytes_equal(field, tfckpt_text(LAST_PRESERVED)))
    return parse_timestamp(p, &p->state.last_preserved, err);
  if (tfckpt_bytes_equal(field, tfckpt_text(ALL))) {
    TFCKPT_TRY(parse_path(p, &item, err));
    return TFCKPT_PUSH(&p->all, item) ? TFCKPT_OK : tfckpt_no_memory(err);
  }
  if (!tfckpt_bytes_equal(field, tfckpt_text(TIMESTAMPS)))
    return tfckpt_fail(err, TFCKPT_CORRUPT, "line %zu: unknown field '%.*s'", p->tokens.line,
                       TFCKPT_BYTES_ARGS(field));
  TFCKPT_TRY(parse_timestamp(p, &item.timestamp, err));
  return TFCKPT_PUSH(&p->timestamps, item.timestamp) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status parse_field(parser *p, tfckpt_error *err) {
  tfckpt_tokens *tokens = &p->tokens;
  tfckpt_bytes field = tokens->text;
  if (tokens->kind != TFCKPT_TOKEN_WORD) return expected(p, "a field such as " LATEST, err);
  tfckpt_tokens_next(tokens);
  if (!tfckpt_tokens_accept(tokens, ':')) return expected(p, "':' after the field's name", err);
  if (!tfckpt_tokens_accept(tokens, '[')) return parse_value(p, field, err);
  for (bool first = true; !tfckpt_tokens_accept(tokens, ']'); first = false) {
    if (!first && !tfckpt_tokens_accept(tokens, ',')) return expected(p, "',' or ']'", err);
    TFCKPT_TRY(parse_value(p, field, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status parse(parser *p, tfckpt_error *err) {
  while (p->tokens.kind != TFCKPT_TOKEN_END) {
    TFCKPT_TRY(parse_field(p, err));
    if (!tfckpt_tokens_accept(&p->tokens, ';')) tfckpt_tokens_accept(&p->tokens, ',');
  }
  if (!p->state.latest.path || !*p->state.latest.path)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it has no " LATEST);
  for (size_t i = 0; p->timestamps.count == p->all.count && i < p->all.count; i++)
    p->all.items[i].timestamp = p->timestamps.items[i];
  p->state.count = p->all.count;
  p->state.all = tfckpt_arena_copy(p->arena, p->all.items, p->all.count, sizeof *p->all.items);
  return p->state.all ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status read_text(tfckpt_file *file, tfckpt_arena *arena, const uint8_t **text,
                               tfckpt_error *err) {
  tfckpt_sample sample;
  TFCKPT_TRY(tfckpt_sample_take(file, &sample, err));
  const char *kind = tfckpt_sample_foreign_kind(&sample);
  if (kind) return tfckpt_fail(err, TFCKPT_CORRUPT, "it is %s", kind);
  if (file->size > MAX_SIZE)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it is far too large to be one");
  return tfckpt_file_view(file, 0, file->size, arena, text, err);
}

tfckpt_status tfckpt_state_read(tfckpt_file *file, tfckpt_arena *arena, tfckpt_state *out,
                                tfckpt_error *err) {
  parser p = {.arena = arena};
  const uint8_t *text;
  tfckpt_status st = read_text(file, arena, &text, err);
  if (!st) {
    p.tokens = tfckpt_tokens_of(tfckpt_span(text, file->size));
    st = parse(&p, err);
  }
  *out = p.state;
  free(p.all.items);
  free(p.timestamps.items);
  tfckpt_buffer_free(&p.unescaped);
  tfckpt_buffer_free(&p.typed);
  return tfckpt_context(err, st, "state file %s", file->path);
}

static void print_path(const char *field, const char *path, tfckpt_buffer *out) {
  tfckpt_buffer_printf(out, "%s: \"", field);
  tfckpt_text_escape(tfckpt_text(path), out);
  tfckpt_buffer_printf(out, "\"\n");
}

void tfckpt_state_print(const tfckpt_state *state, tfckpt_buffer *out) {
  print_path(LATEST, state->latest.path, out);
  for (size_t i = 0; i < state->count; i++) print_path(ALL, state->all[i].path, out);
  for (size_t i = 0; i < state->count && state->all[i].timestamp; i++)
    tfckpt_buffer_printf(out, TIMESTAMPS ": %s\n", state->all[i].timestamp);
  if (state->last_preserved)
    tfckpt_buffer_printf(out, LAST_PRESERVED ": %s\n", state->last_preserved);
}

/* A Saver records absolute paths. */
static bool records(const tfckpt_recorded_path *entry, const char *name) {
  return !strcmp(*entry->path == '/' ? tfckpt_path_name(entry->path) : entry->path, name);
}

/* A Saver deletes the oldest entry's files, so no checkpoint may stay listed as an old one too. */
static void forget(tfckpt_state *state, const char *name) {
  size_t kept = 0;
  for (size_t i = 0; i < state->count; i++)
    if (!records(&state->all[i], name)) state->all[kept++] = state->all[i];
  state->count = kept;
}

static const char *timestamp_now(tfckpt_arena *arena) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return tfckpt_arena_printf(arena, "%lld.%06ld", (long long)now.tv_sec, now.tv_nsec / 1000);
}

bool tfckpt_state_set_latest(tfckpt_state *state, const char *name, tfckpt_arena *arena) {
  /* A CheckpointManager needs a timestamp for every path, or for none. */
  bool timed = state->count && state->all->timestamp;
  tfckpt_recorded_path latest = {name, name, timed ? timestamp_now(arena) : NULL};
  tfckpt_recorded_path *all = TFCKPT_NEW(arena, tfckpt_recorded_path, state->count + 1);
  if (!all || (timed && !latest.timestamp)) return false;
  forget(state, name);
  for (size_t i = 0; i < state->count; i++) all[i] = state->all[i];
  all[state->count++] = state->latest = latest;
  state->all = all;
  return true;
}

bool tfckpt_state_rename(tfckpt_state *state, const char *from, const char *to) {
  if (!strcmp(from, to)) return false;
  bool is_latest = state->latest.path && records(&state->latest, from), listed = false;
  if (is_latest) state->latest.path = state->latest.as_typed = to;
  for (size_t i = 0; i < state->count; i++) listed |= records(&state->all[i], from);
  if (listed) forget(state, to);
  for (size_t i = 0; i < state->count; i++)
    if (records(&state->all[i], from)) state->all[i].path = state->all[i].as_typed = to;
  return is_latest || listed;
}
