#include "storage/path.h"

#include <ctype.h>

#include "base/printer.h"

/* Takes `before` and five to nine digits off the end of `name`. */
static bool take_number(tfckpt_bytes *name, const char *before, uint32_t *number) {
  uint32_t digits = 0, scale = 1;
  *number = 0;
  for (; name->size && digits < 9 && isdigit((unsigned char)name->data[name->size - 1]); digits++) {
    *number += scale * (uint32_t)(name->data[--name->size] - '0');
    scale *= 10;
  }
  if (digits < 5 || !tfckpt_ends_with(*name, before)) return false;
  name->size -= strlen(before);
  return true;
}

char *tfckpt_shard_path(tfckpt_arena *arena, const char *stem, const char *suffix, uint32_t index,
                        uint32_t count) {
  tfckpt_digits first, second;
  return TFCKPT_JOIN(arena, stem, suffix, "-", tfckpt_unsigned_text(index, 5, &first), "-of-",
                     tfckpt_unsigned_text(count, 5, &second));
}

bool tfckpt_shard_name_parse(tfckpt_bytes name, tfckpt_shard_name *out) {
  out->stem = name;
  return take_number(&out->stem, "-of-", &out->count) && take_number(&out->stem, "-", &out->index);
}

tfckpt_status tfckpt_shard_count_check(size_t count, tfckpt_error *err) {
  if (count <= TFCKPT_MAX_SHARDS) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT, "that would take %zu shards; the most is %d", count,
                     TFCKPT_MAX_SHARDS);
}

char *tfckpt_path_identity(tfckpt_arena *arena, const char *opened, const char *given) {
  const char *scheme_end = strstr(given, "://"),
             *query = scheme_end ? strchr(scheme_end, '?') : NULL;
  return TFCKPT_JOIN(arena, opened, query ? query : "");
}
