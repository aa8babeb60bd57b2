/* Sizes as people write them. */
#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "tfckpt/write.h"

tfckpt_status tfckpt_size_parse(const char *text, uint64_t *out, tfckpt_error *err) {
  static const char PREFIXES[] = "KMGT";
  const char *at = text + strspn(text, " ");
  double size = 0, scale = 1;
  /* By hand, since strtod would follow the program's locale. */
  for (; isdigit((unsigned char)*at); at++) size = size * 10 + (*at - '0');
  if (*at == '.')
    while (isdigit((unsigned char)*++at)) size += (*at - '0') * (scale /= 10);
  at += strspn(at, " ");
  const char *prefix = *at ? strchr(PREFIXES, toupper((unsigned char)*at)) : NULL;
  if (prefix) {
    bool binary = tolower((unsigned char)*++at) == 'i';
    at += binary;
    for (const char *step = PREFIXES; step <= prefix; step++) size *= binary ? 1024 : 1000;
  }
  at += tolower((unsigned char)*at) == 'b';
  if (at[strspn(at, " ")] || size < 1 || size >= 0x1p63)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "'%.100s' is not a size such as 5GB, 1.5GiB or 1000000", text);
  *out = (uint64_t)(size + 0.5);
  return TFCKPT_OK;
}
