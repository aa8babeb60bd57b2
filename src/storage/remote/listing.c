/* The listings of S3, in XML, and of Google Cloud Storage, in JSON. */
#include "storage/remote/listing.h"

#include <expat.h>
#include <jansson.h>

typedef struct page {
  const char *prefix;
  tfckpt_listing *out;
  tfckpt_buffer *token;
  tfckpt_buffer text; /* of the current XML element */
  size_t depth;
  bool is_listing, no_memory;
} page;

static void add_key(page *p, tfckpt_bytes key) {
  if (!tfckpt_starts_with(key, p->prefix)) return;
  tfckpt_bytes name = tfckpt_span(key.data + strlen(p->prefix), key.size - strlen(p->prefix));
  name.size -= tfckpt_ends_with(name, "/");
  if (name.size && !memchr(name.data, '/', name.size))
    p->no_memory |= tfckpt_listing_add(p->out, name, NULL) != TFCKPT_OK;
}

static void on_start(void *context, const XML_Char *name, const XML_Char **attributes) {
  (void)attributes;
  page *p = context;
  if (!p->depth++) p->is_listing = tfckpt_starts_with(tfckpt_text(name), "ListBucket");
  p->text.size = 0;
}

static void on_text(void *context, const XML_Char *text, int size) {
  tfckpt_buffer_append(&((page *)context)->text, text, (size_t)size);
}

static void on_end(void *context, const XML_Char *name) {
  page *p = context;
  if (p->depth == 3 && p->text.size && (!strcmp(name, "Key") || !strcmp(name, "Prefix")))
    add_key(p, tfckpt_buffer_bytes(&p->text));
  if (p->depth == 2 && !strcmp(name, "NextContinuationToken"))
    tfckpt_buffer_append(p->token, p->text.data, p->text.size);
  p->depth--;
}

static void read_xml(page *p, tfckpt_bytes text) {
  XML_Parser parser = XML_ParserCreate(NULL);
  if ((p->no_memory = !parser)) return;
  XML_SetUserData(parser, p);
  XML_SetElementHandler(parser, on_start, on_end);
  XML_SetCharacterDataHandler(parser, on_text);
  if (XML_Parse(parser, text.data, (int)text.size, XML_TRUE) != XML_STATUS_OK)
    p->is_listing = false;
  XML_ParserFree(parser);
}

static tfckpt_bytes string_of(const json_t *value) {
  return json_is_string(value) ? tfckpt_span(json_string_value(value), json_string_length(value))
                               : tfckpt_text("");
}

static void read_json(page *p, tfckpt_bytes text) {
  json_t *root = json_loadb(text.data, text.size, 0, NULL);
  const json_t *objects = json_object_get(root, "items"),
               *folders = json_object_get(root, "prefixes");
  p->is_listing = json_is_object(root);
  for (size_t i = 0; i < json_array_size(objects); i++)
    add_key(p, string_of(json_object_get(json_array_get(objects, i), "name")));
  for (size_t i = 0; i < json_array_size(folders); i++)
    add_key(p, string_of(json_array_get(folders, i)));
  tfckpt_bytes token = string_of(json_object_get(root, "nextPageToken"));
  tfckpt_buffer_append(p->token, token.data, token.size);
  json_decref(root);
}

tfckpt_status tfckpt_listing_add_page(tfckpt_service_kind kind, tfckpt_bytes text,
                                      const char *prefix, tfckpt_listing *out, tfckpt_buffer *token,
                                      tfckpt_error *err) {
  page p = {.prefix = prefix, .out = out, .token = token};
  token->size = 0;
  (kind == TFCKPT_S3 ? read_xml : read_json)(&p, text);
  p.no_memory |= p.text.failed || token->failed;
  tfckpt_buffer_free(&p.text);
  if (p.no_memory) return tfckpt_no_memory(err);
  return p.is_listing ? TFCKPT_OK
                      : tfckpt_fail(err, TFCKPT_IO, "the server's listing is malformed");
}
