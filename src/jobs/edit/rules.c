/* The edits that there are, and the text of their arguments. */
#include <ctype.h>

#include "jobs/edit/edit.h"

enum { MAX_PARTS = 1000000 };

static const tfckpt_edit_kind KINDS[TFCKPT_VERB_COUNT] = {
    [TFCKPT_EDIT_INCLUDE] = {"include", "RE", "keep only the tensors that match"},
    [TFCKPT_EDIT_EXCLUDE] = {"exclude", "RE", "drop the tensors that match"},
    [TFCKPT_EDIT_DROP_OPTIMIZER] = {"drop-optimizer", NULL,
                                    "drop optimizer state, and never a weight"},
    [TFCKPT_EDIT_USE_EMA] = {"use-ema", NULL, "put each moving average in its variable's place"},
    [TFCKPT_EDIT_CLEAN_NAMES] = {"clean-names", NULL,
                                 "for export: turn TF2 keys into the model's own paths"},
    [TFCKPT_EDIT_RENAME] = {"rename", "RE=TEXT", "replace each match; $1 or \\1 is a group"},
    [TFCKPT_EDIT_CAST] = {"cast", "[RE=]DTYPE", "cast all float tensors, or those that match"},
    [TFCKPT_EDIT_SATURATE] = {"saturate", NULL, "clamp the values that overflow in a cast"},
    [TFCKPT_EDIT_TRANSPOSE] = {"transpose", "RE[=3,2,0,1]",
                               "transpose matrices, or put axes in the order given"},
    [TFCKPT_EDIT_RESIZE] = {"resize", "RE=AXIS:SIZE", "cut an axis, or pad it with zeros"},
    [TFCKPT_EDIT_PARTITION] = {"partition", "RE=N[:AXIS]", "store as N slices; 1 joins them"},
    [TFCKPT_EDIT_DENSIFY] = {"densify", "RE=ROWS", "turn an embedding table into a matrix"},
    [TFCKPT_EDIT_SKIP_DAMAGED] = {"skip-damaged", NULL, "leave out the tensors that are damaged"},
    [TFCKPT_EDIT_FILL_FROM] = {"fill-from", "PATH", "take what is damaged from another checkpoint"},
};

const tfckpt_edit_kind *tfckpt_edit_kinds(size_t *count) {
  *count = TFCKPT_COUNT(KINDS);
  return KINDS;
}

tfckpt_status tfckpt_edits_new(tfckpt_edits **out, tfckpt_error *err) {
  *out = calloc(1, sizeof **out);
  return *out ? TFCKPT_OK : tfckpt_no_memory(err);
}

void tfckpt_edits_free(tfckpt_edits *edits) {
  if (!edits) return;
  free(edits->rules.items);
  tfckpt_arena_free(&edits->arena);
  free(edits);
}

bool tfckpt_edits_salvage(const tfckpt_edits *edits) {
  return edits && (edits->given[TFCKPT_EDIT_SKIP_DAMAGED] || edits->given[TFCKPT_EDIT_FILL_FROM]);
}

/* The first or last "=" that is not part of the pattern's own syntax, as in "(?=", "[=]" or "\=".
 */
static char *find_equals(char *text, bool first) {
  char *found = NULL;
  int depth = 0;
  bool in_class = false;
  for (char *at = text; *at && !(found && first); at++) {
    if (*at == '\\' && at[1])
      at++;
    else if (in_class || *at == '[')
      in_class = *at != ']';
    else if (*at == '(' || *at == ')')
      depth += *at == '(' ? 1 : -1;
    else if (*at == '=' && depth <= 0)
      found = at;
  }
  return found;
}

/* Takes an integer, and any spaces around it, off the front of `*text`. */
static bool take_number(const char **text, int64_t *out) {
  char *end;
  errno = 0;
  *out = strtoll(*text, &end, 10);
  if (end == *text || errno) return false;
  while (isspace((unsigned char)*end)) end++;
  *text = end;
  return true;
}

static bool take_mark(const char **text, char mark) {
  if (**text != mark) return false;
  ++*text;
  return true;
}

static tfckpt_status parse_order(const char *text, tfckpt_arena *arena, tfckpt_rule *rule,
                                 tfckpt_error *err) {
  size_t order[TFCKPT_MAX_RANK];
  bool seen[TFCKPT_MAX_RANK] = {0}, valid;
  do {
    int64_t axis;
    valid = take_number(&text, &axis) && axis >= 0 && axis < TFCKPT_MAX_RANK && !seen[axis];
    if (valid) seen[order[rule->rank++] = (size_t)axis] = true;
  } while (valid && take_mark(&text, ','));
  if (!valid || *text || memchr(seen, false, rule->rank))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "the order must list each axis once, counting from 0, as in 3,2,0,1");
  rule->order = tfckpt_arena_copy(arena, order, rule->rank, sizeof *order);
  return rule->order ? TFCKPT_OK : tfckpt_no_memory(err);
}

static bool parse_numbers(const char *text, tfckpt_rule *rule) {
  if (rule->verb == TFCKPT_EDIT_RESIZE &&
      !(take_number(&text, &rule->axis) && take_mark(&text, ':')))
    return false;
  if (!take_number(&text, &rule->size) || rule->size < 0) return false;
  if (rule->verb == TFCKPT_EDIT_PARTITION && take_mark(&text, ':') &&
      !take_number(&text, &rule->axis))
    return false;
  return !*text;
}

/* What follows the "=". */
static tfckpt_status parse_value(const char *text, tfckpt_arena *arena, tfckpt_rule *rule,
                                 tfckpt_error *err) {
  if (rule->verb == TFCKPT_EDIT_TRANSPOSE)
    return text ? parse_order(text, arena, rule, err) : TFCKPT_OK;
  if (rule->verb == TFCKPT_EDIT_CAST) return tfckpt_dtype_parse(text, &rule->dtype, err);
  rule->text = text;
  if (!text || (rule->verb != TFCKPT_EDIT_RENAME && !parse_numbers(text, rule)))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "expected %s", KINDS[rule->verb].argument);
  if (rule->verb == TFCKPT_EDIT_PARTITION && (rule->size < 1 || rule->size > MAX_PARTS))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "N must be from 1 to %d", MAX_PARTS);
  return TFCKPT_OK;
}

/* Patterns are compiled anew for each use, so that threads can share a list of edits. */
static tfckpt_status check_pattern(const char *text, tfckpt_error *err) {
  tfckpt_pattern *pattern;
  TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(text), &pattern, err));
  tfckpt_pattern_free(pattern);
  return TFCKPT_OK;
}

static tfckpt_status parse_argument(const char *argument, tfckpt_arena *arena, tfckpt_rule *rule,
                                    tfckpt_error *err) {
  char *text = tfckpt_arena_string(arena, tfckpt_text(argument));
  if (!text) return tfckpt_no_memory(err);
  if (rule->verb == TFCKPT_EDIT_FILL_FROM) {
    rule->text = text;
    return TFCKPT_OK;
  }
  bool selects = rule->verb == TFCKPT_EDIT_INCLUDE || rule->verb == TFCKPT_EDIT_EXCLUDE;
  char *equals = selects ? NULL : find_equals(text, rule->verb == TFCKPT_EDIT_RENAME);
  if (rule->verb == TFCKPT_EDIT_CAST && !strchr(text, '='))
    return parse_value(text, arena, rule, err);
  if (equals) *equals = '\0';
  rule->pattern = text;
  TFCKPT_TRY(check_pattern(text, err));
  if (selects) return TFCKPT_OK;
  if (equals) return parse_value(equals + 1, arena, rule, err);
  return parse_value(rule->verb == TFCKPT_EDIT_CAST ? text : NULL, arena, rule, err);
}

tfckpt_status tfckpt_edits_add(tfckpt_edits *edits, const char *name, const char *argument,
                               tfckpt_error *err) {
  tfckpt_rule rule = {0};
  while (rule.verb < TFCKPT_VERB_COUNT && strcmp(name, KINDS[rule.verb].name) != 0) rule.verb++;
  if (rule.verb == TFCKPT_VERB_COUNT)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "there is no edit named '%.100s'", name);
  const char *form = KINDS[rule.verb].argument;
  if (!form != !argument)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--%s takes %s", name,
                       form ? form : "no argument");
  if (rule.verb == TFCKPT_EDIT_FILL_FROM && edits->given[rule.verb])
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--fill-from can be given only once");
  if (argument) {
    if (!(rule.spelling = tfckpt_arena_printf(&edits->arena, "--%s '%.200s'", name, argument)))
      return tfckpt_no_memory(err);
    tfckpt_status st = parse_argument(argument, &edits->arena, &rule, err);
    if (st) return tfckpt_context(err, st, "%s", rule.spelling);
    if (!TFCKPT_PUSH(&edits->rules, rule)) return tfckpt_no_memory(err);
  }
  edits->count++;
  edits->given[rule.verb]++;
  edits->recipe = tfckpt_hash(tfckpt_text(argument ? argument : ""), edits->recipe + rule.verb + 1);
  return TFCKPT_OK;
}
