#include "jobs/aggregate/aggregate.h"

enum { INCLUDE = TFCKPT_USES, EXCLUDE };

#define BIT(kind) (1U << (kind))

const char *const tfckpt_use_names[TFCKPT_USES] = {"sum", "mean", "column", "key", "weight"};

static const char *const OPTIONS[TFCKPT_USES] = {[TFCKPT_USE_SUM] = "--sum",
                                                 [TFCKPT_USE_MEAN] = "--mean",
                                                 [TFCKPT_USE_KEY] = "--group-by",
                                                 [TFCKPT_USE_WEIGHT] = "--weight"};

static tfckpt_status add_rules(tfckpt_rules *rules, unsigned kind, const char *const *texts,
                               size_t count, tfckpt_error *err) {
  for (size_t i = 0; i < count; i++) {
    tfckpt_use_rule rule = {tfckpt_arena_string(&rules->arena, tfckpt_text(texts[i])), NULL, kind};
    if (!rule.text || !TFCKPT_RESERVE(&rules->list, 1)) return tfckpt_no_memory(err);
    if (kind != TFCKPT_USE_KEY && kind != TFCKPT_USE_WEIGHT)
      TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(rule.text), &rule.pattern, err));
    rules->list.items[rules->list.count++] = rule;
    rules->kinds |= BIT(kind);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_rules_init(tfckpt_rules *rules, const tfckpt_aggregator_options *options,
                                tfckpt_error *err) {
  const tfckpt_selection *selection = &options->selection;
  *rules = (tfckpt_rules){.lock = PTHREAD_MUTEX_INITIALIZER};
  if (options->weight && !options->mean_count)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--weight weighs means, so it needs --mean");
  TFCKPT_TRY(add_rules(rules, TFCKPT_USE_WEIGHT, &options->weight, options->weight != NULL, err));
  TFCKPT_TRY(add_rules(rules, TFCKPT_USE_KEY, options->group_by, options->group_by_count, err));
  TFCKPT_TRY(add_rules(rules, TFCKPT_USE_SUM, options->sum, options->sum_count, err));
  TFCKPT_TRY(add_rules(rules, TFCKPT_USE_MEAN, options->mean, options->mean_count, err));
  TFCKPT_TRY(add_rules(rules, INCLUDE, selection->include, selection->include_count, err));
  return add_rules(rules, EXCLUDE, selection->exclude, selection->exclude_count, err);
}

void tfckpt_rules_free(tfckpt_rules *rules) {
  for (size_t i = 0; i < rules->list.count; i++) tfckpt_pattern_free(rules->list.items[i].pattern);
  free(rules->list.items);
  tfckpt_arena_free(&rules->arena);
}

static tfckpt_status matches(tfckpt_rules *rules, const tfckpt_use_rule *rule, tfckpt_bytes name,
                             bool *found, tfckpt_error *err) {
  *found = tfckpt_bytes_equal(name, tfckpt_text(rule->text));
  if (!rule->pattern) return TFCKPT_OK;
  pthread_mutex_lock(&rules->lock);
  tfckpt_status st = tfckpt_pattern_search(rule->pattern, name, found, err);
  pthread_mutex_unlock(&rules->lock);
  return st;
}

tfckpt_status tfckpt_rules_apply(tfckpt_rules *rules, tfckpt_bytes name, size_t rank, size_t *uses,
                                 tfckpt_error *err) {
  const unsigned sum = BIT(TFCKPT_USE_SUM), mean = BIT(TFCKPT_USE_MEAN), key = BIT(TFCKPT_USE_KEY),
                 weight = BIT(TFCKPT_USE_WEIGHT);
  unsigned found = rules->kinds & BIT(INCLUDE) ? 0 : BIT(INCLUDE);
  for (size_t i = 0; i < rules->list.count; i++) {
    bool match;
    TFCKPT_TRY(matches(rules, &rules->list.items[i], name, &match, err));
    if (match) found |= BIT(rules->list.items[i].kind);
  }
  bool selected = found & BIT(INCLUDE) && !(found & BIT(EXCLUDE));
  /* A name given in full outranks a pattern, but the weight may be summed as well. */
  unsigned may_add = !selected || found & key ? 0 : found & weight ? sum : sum | mean;
  *uses = found & (key | weight | may_add);
  if (selected && !*uses)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "no option matches it; --sum, --mean or --exclude it");
  if (*uses == (sum | mean))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "both --sum and --mean match it; narrow one, as in '^name$'");
  if (*uses == sum && rank && rules->kinds & key) *uses = BIT(TFCKPT_USE_COLUMN);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_rules_check_met(tfckpt_rules *rules, tfckpt_terms terms, tfckpt_error *err) {
  for (size_t i = 0; i < rules->list.count; i++) {
    const tfckpt_use_rule *rule = &rules->list.items[i];
    bool met = rule->kind >= TFCKPT_USES;
    for (size_t j = 0; !met && j < terms.count; j++) {
      tfckpt_term_use use = terms.items[j].use;
      if (rule->kind == (use == TFCKPT_USE_COLUMN ? TFCKPT_USE_SUM : use))
        TFCKPT_TRY(matches(rules, rule, terms.items[j].name, &met, err));
    }
    if (!met)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s '%.300s' matches none of its tensors",
                         OPTIONS[rule->kind], rule->text);
  }
  return TFCKPT_OK;
}
