/* Finding a tensor by the name that a user typed, or saying which they may have meant. */
#include <ctype.h>

#include "source/source.h"

enum { LONGEST_COMPARED = 200 };

/* Levenshtein distance, ignoring case; anything above `most` is reported as most + 1. */
static size_t distance(tfckpt_bytes a, tfckpt_bytes b, size_t most) {
  size_t row[LONGEST_COMPARED + 1];
  if (TFCKPT_MAX(a.size, b.size) - TFCKPT_MIN(a.size, b.size) > most) return most + 1;
  for (size_t j = 0; j <= b.size; j++) row[j] = j;
  for (size_t i = 0; i < a.size; i++) {
    size_t diagonal = row[0]++, least = row[0];
    for (size_t j = 0; j < b.size; j++) {
      bool differ = tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[j]);
      size_t best = TFCKPT_MIN(diagonal + differ, TFCKPT_MIN(row[j], row[j + 1]) + 1);
      diagonal = row[j + 1];
      row[j + 1] = best;
      least = TFCKPT_MIN(least, best);
    }
    if (least > most) return most + 1;
  }
  return row[b.size];
}

/* The part of a TF2 key that people think of as the name. */
static tfckpt_bytes object_path(tfckpt_bytes name) {
  static const char MARK[] = "/.ATTRIBUTES/";
  const char *mark = memmem(name.data, name.size, MARK, strlen(MARK));
  return mark ? tfckpt_span(name.data, (size_t)(mark - name.data)) : name;
}

static const tfckpt_tensor *nearest(const tfckpt_source *source, tfckpt_bytes typed) {
  const tfckpt_tensor *best = NULL, *containing = NULL;
  typed = object_path(typed);
  if (!typed.size || typed.size > LONGEST_COMPARED) return NULL;
  size_t bound = TFCKPT_MIN(typed.size / 3, 8) + 1; /* a suggestion must be nearer than this */
  for (size_t i = 0; i < source->entries.count && bound; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    size_t found = distance(object_path(tfckpt_name_of(tensor)), typed, bound - 1);
    if (found < bound) {
      bound = found;
      best = tensor;
    } else if ((!containing || tensor->name_size < containing->name_size) &&
               strcasestr(tensor->name, typed.data)) {
      containing = tensor;
    }
  }
  return best ? best : containing;
}

/* A graph calls the pieces of a partitioned variable "w/part_3", and a value "w:0". */
static const tfckpt_tensor *without_graph_suffix(const tfckpt_source *source, const char *name,
                                                 bool *is_part) {
  tfckpt_bytes bare = tfckpt_bare_name(name);
  const char *part = strstr(name, "/part_");
  *is_part = part && isdigit((unsigned char)part[strlen("/part_")]);
  if (!*is_part) return tfckpt_lookup(source, bare);
  const char *rest = part + strlen("/part_");
  rest += strspn(rest, "0123456789");
  tfckpt_buffer whole = {0};
  tfckpt_buffer_append(&whole, name, (size_t)(part - name));
  tfckpt_buffer_append(&whole, rest, (size_t)(bare.data + bare.size - rest));
  const tfckpt_tensor *found =
      whole.failed ? NULL : tfckpt_lookup(source, tfckpt_buffer_bytes(&whole));
  tfckpt_buffer_free(&whole);
  return found;
}

tfckpt_status tfckpt_find(const tfckpt_source *source, const char *name, const tfckpt_tensor **out,
                          tfckpt_error *err) {
  if ((*out = tfckpt_lookup(source, tfckpt_text(name)))) return TFCKPT_OK;
  if (!err) return TFCKPT_NO_SUCH_KEY;
  tfckpt_error_set(err, TFCKPT_NO_SUCH_KEY, "tensor '%.300s' not found in %.300s", name,
                   source->path);
  bool is_part;
  const tfckpt_tensor *meant = without_graph_suffix(source, name, &is_part);
  if (meant && is_part)
    tfckpt_error_append(err, "; parts are stored as slices of the whole tensor, '%s'", meant->name);
  else if (meant || (meant = nearest(source, tfckpt_text(name))))
    tfckpt_error_append(err, "; did you mean '%s'?", meant->name);
  return TFCKPT_NO_SUCH_KEY;
}
