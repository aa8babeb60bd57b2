/* The values of options: checked as they are parsed, then found by name. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

static bool is_count(const char *text, uint64_t least, uint64_t most) {
  char *end;
  errno = 0;
  uint64_t value = strtoull(text, &end, 10);
  return isdigit((unsigned char)*text) && !*end && !errno && value >= least && value <= most;
}

static bool is_real(const char *text) {
  char *end;
  return isfinite(strtod(text, &end)) && end != text && !*end;
}

tfckpt_status cli_check_value(const cli_option *option, const char *value, tfckpt_error *err) {
  const char *wanted = NULL;
  uint64_t size = 0;
  switch (option->type) {
    case CLI_COUNT:
      if (!is_count(value, 0, INT64_MAX)) wanted = "a whole number, 0 or more";
      break;
    case CLI_POSITIVE:
      if (!is_count(value, 1, INT32_MAX)) wanted = "a whole number from 1 to 2147483647";
      break;
    case CLI_SIZE:
      if (tfckpt_size_parse(value, &size, NULL) || !size) wanted = "a size such as 5GB or 512MiB";
      break;
    case CLI_REAL:
      if (!is_real(value)) wanted = "a number";
      break;
    default: break;
  }
  return wanted ? cli_refuse(err, "--%s takes %s, not '%s'", option->name, wanted, value)
                : TFCKPT_OK;
}

static const cli_given *find(const cli_call *call, const char *name) {
  for (size_t i = 0; i < call->given_count; i++)
    if (!strcmp(call->given[i].option->name, name)) return &call->given[i];
  return NULL;
}

bool cli_flag(const cli_call *call, const char *name) {
  return find(call, name);
}

const char *cli_text(const cli_call *call, const char *name) {
  const cli_given *given = find(call, name);
  return given ? given->value : NULL;
}

const char *const *cli_list(cli_call *call, const char *name, size_t *count) {
  const char **values = (const char **)cli_allocate(call, call->given_count, sizeof *values);
  *count = 0;
  for (size_t i = 0; i < call->given_count; i++)
    if (!strcmp(call->given[i].option->name, name)) values[(*count)++] = call->given[i].value;
  return values;
}

uint64_t cli_count(const cli_call *call, const char *name, uint64_t otherwise) {
  const cli_given *given = find(call, name);
  if (!given) return otherwise;
  if (given->option->type != CLI_SIZE) return strtoull(given->value, NULL, 10);
  uint64_t size;
  return tfckpt_size_parse(given->value, &size, NULL) ? otherwise : size;
}

double cli_real(const cli_call *call, const char *name, double otherwise) {
  const char *text = cli_text(call, name);
  return text ? strtod(text, NULL) : otherwise;
}

const char *const *cli_split(cli_call *call, const char *text, size_t *count) {
  *count = 0;
  if (!text) return NULL;
  size_t size = strlen(text);
  const char **items = (const char **)cli_allocate(call, size + 1, sizeof *items);
  for (char *rest = cli_copy(call, text, size); rest;) {
    char *item = strsep(&rest, ","), *end = item + strlen(item);
    while (end > item && isspace((unsigned char)end[-1])) *--end = '\0';
    while (isspace((unsigned char)*item)) item++;
    items[(*count)++] = item;
  }
  return items;
}
