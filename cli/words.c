/* Small pieces of text. */
#include <inttypes.h>
#include <string.h>

#include "terminal.h"

tfckpt_bytes cli_bytes(const char *text) {
  return (tfckpt_bytes){text, strlen(text)};
}

tfckpt_bytes cli_name(const tfckpt_tensor *tensor) {
  return (tfckpt_bytes){tensor->name, tensor->name_size};
}

cli_words cli_size(uint64_t bytes) {
  cli_words words;
  if (bytes < 1000) {
    snprintf(words.text, sizeof words.text, "%u B", (unsigned)bytes);
    return words;
  }
  const char *prefix = "kMGTPE";
  double amount = (double)bytes / 1000;
  for (; amount >= 999.5; prefix++) amount /= 1000;
  unsigned tenths = (unsigned)(amount * 10 + 0.5);
  if (tenths < 1000)
    snprintf(words.text, sizeof words.text, "%u.%u %cB", tenths / 10, tenths % 10, *prefix);
  else
    snprintf(words.text, sizeof words.text, "%u %cB", (unsigned)(amount + 0.5), *prefix);
  return words;
}

cli_words cli_counted(uint64_t count, const char *noun) {
  cli_words words;
  char digits[24];
  size_t size = 0;
  int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
  for (int i = 0; i < length; i++) {
    if (i && (length - i) % 3 == 0) words.text[size++] = ',';
    words.text[size++] = digits[i];
  }
  snprintf(words.text + size, sizeof words.text - size, " %s%s", noun, count == 1 ? "" : "s");
  return words;
}

size_t cli_decode_utf8(tfckpt_bytes text, uint32_t *character) {
  static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text.data;
  *character = bytes[0];
  if (bytes[0] < 0x80) return 1;
  size_t size = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
  if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || size > text.size) return 0;
  uint32_t value = bytes[0] & (0x7fU >> size);
  for (size_t i = 1; i < size; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    value = value << 6 | (bytes[i] & 0x3fU);
  }
  if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) return 0;
  *character = value;
  return size;
}

bool cli_is_control(uint32_t character) {
  bool reorders_text =
      (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
  return character < 0x20 || (character >= 0x7f && character <= 0x9f) || reorders_text;
}
