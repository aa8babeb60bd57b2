/* One run of a command: its errors, and what it owns. */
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
