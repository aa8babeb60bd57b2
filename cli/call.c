/* One run of a command: what it owns, and the values of its options. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

/* ---- Errors ---- */

tfckpt_status cli_refuse(tfckpt_error *err, const char *format, ...) {
  *err = (tfckpt_error){.code = TFCKPT_INVALID_ARGUMENT};
  va_list args;
  va_start(args, format);
  vsnprintf(err->message, sizeof err->message, format, args);
  va_end(args);
  return TFCKPT_INVALID_ARGUMENT;
}

tfckpt_status cli_error_context(tfckpt_error *err, const char *format, ...) {
  tfckpt_error cause = *err;
  char place[sizeof err->message / 2];
  va_list args;
  va_start(args, format);
  vsnprintf(place, sizeof place, format, args);
  va_end(args);
  cli_refuse(err, "%s: %s", place, cause.message);
  return err->code = cause.code;
}

/* ---- What a call owns ---- */

typedef struct cli_resource {
  struct cli_resource *next;
  tfckpt_source *source;
  max_align_t memory[];
} cli_resource;

void *cli_allocate(cli_call *call, size_t count, size_t size) {
  bool fits = !size || count < SIZE_MAX / 2 / size;
  cli_resource *resource = fits ? calloc(1, sizeof *resource + count * size) : NULL;
  if (!resource) {
    cli_complain("out of memory");
    exit(2);
  }
  resource->next = call->resources;
  call->resources = resource;
  return resource->memory;
}

char *cli_copy(cli_call *call, const char *text, size_t size) {
  return memcpy(cli_allocate(call, size + 1, 1), text, size);
}

const char *cli_without_secrets(cli_call *call, const char *text) {
  char *copy = cli_copy(call, text, strlen(text));
  for (char *host = copy; (host = strstr(host, "://"));) {
    host += strlen("://");
    const char *at = memrchr(host, '@', strcspn(host, "/ "));
    if (at) memmove(host, at + 1, strlen(at));
    char *query = host + strcspn(host, "?# ");
    const char *end = query + strcspn(query, " ");
    if (end > query && end[-1] == '\'') end--; /* it closes the URL in a message */
    memmove(query, end, strlen(end) + 1);
  }
  return copy;
}

tfckpt_source *cli_keep(cli_call *call, tfckpt_source *source) {
  cli_allocate(call, 0, 0);
  return call->resources->source = source;
}

/* Makes room for one more item, in a list that doubles whenever its count is a power of two. */
static void *grown(cli_call *call, void *items, size_t count, size_t size) {
  if (!count) return cli_allocate(call, 1, size);
  if (count & (count - 1)) return items;
  return memcpy(cli_allocate(call, count * 2, size), items, count * size);
}

void cli_add_operand(cli_call *call, const char *operand) {
  call->operands =
      (const char **)grown(call, (void *)call->operands, call->operand_count, sizeof operand);
  call->operands[call->operand_count++] = operand;
}

void cli_add_given(cli_call *call, cli_given given) {
  call->given = grown(call, call->given, call->given_count, sizeof given);
  call->given[call->given_count++] = given;
}

void cli_call_free(cli_call *call) {
  for (cli_resource *resource = call->resources, *next; resource; resource = next) {
    next = resource->next;
    tfckpt_close(resource->source);
    free(resource);
  }
  tfckpt_edits_free(call->edits);
}

/* ---- Values ---- */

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
