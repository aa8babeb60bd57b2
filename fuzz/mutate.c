/* Changes one thing deep inside a file, and repairs the lengths around it. Changing bytes blindly,
 * which is done half of the time, seldom gets a longer number past the framing. */
#include <ctype.h>
#include <inttypes.h>

#include "codec/table.h"
#include "codec/table_builder.h"
#include "formats/fcv1/fcv1.h"
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static uint64_t random_state;

static uint64_t below(uint64_t limit) {
  return tfckpt_mix(++random_state) % limit;
}

/* Small, or next to a power of two. */
static uint64_t edge_number(void) {
  return below(2) ? below(36) - 2 : ((uint64_t)1 << below(64)) + below(3) - 1;
}

static void put(tfckpt_buffer *out, const char *from, const char *to) {
  tfckpt_buffer_append(out, from, to - from);
}

static void mutate_bytes(tfckpt_bytes bytes, tfckpt_buffer *out) {
  size_t most = bytes.size + 32;
  char *room = tfckpt_buffer_room(out, most);
  REQUIRE(room);
  memcpy(room, bytes.data, bytes.size);
  out->size += LLVMFuzzerMutate((uint8_t *)room, bytes.size, most);
}

/* Replaces a decimal number. Where the line ends in padding, as in .npy, its length is kept. */
static void mutate_text(tfckpt_bytes text, tfckpt_buffer *out) {
  const char *end = text.data + text.size, *number = text.data + below(text.size + 1);
  while (number < end && !isdigit((uint8_t)*number)) number++;
  if (number == end || below(2)) {
    mutate_bytes(text, out);
    return;
  }
  const char *rest = number;
  while (rest < end && isdigit((uint8_t)*rest)) rest++;
  put(out, text.data, number);
  size_t start = out->size;
  tfckpt_buffer_printf(out, "%" PRId64, (int64_t)edge_number());
  const char *line_end = memchr(rest, '\n', end - rest);
  if (line_end && line_end[-1] == ' ') {
    put(out, rest, line_end);
    tfckpt_buffer_printf(out, "%*s", (int)(rest - number), "");
    out->size = start + (line_end - number);
    rest = line_end;
  }
  put(out, rest, end);
}

/* Replaces one of a list of varints. */
static void mutate_packed(tfckpt_bytes list, tfckpt_buffer *out) {
  const char *end = list.data + list.size, *at = list.data + below(list.size + 1);
  put(out, list.data, at);
  tfckpt_put_varint(out, edge_number());
  while (at < end && (uint8_t)*at++ >= 0x80) continue;
  put(out, at, end);
}

static bool pick_field(tfckpt_bytes message, tfckpt_field *out) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  size_t count = 0;
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if (!below(++count)) *out = field;
  return count && !wire.malformed;
}

static void mutate_message(tfckpt_bytes message, tfckpt_buffer *out) {
  tfckpt_field field;
  if (!pick_field(message, &field) || !below(32)) {
    (below(3) ? mutate_text : mutate_packed)(message, out);
    return;
  }
  const char *start = field.whole.data, *end = start + field.whole.size;
  uint32_t number = field.tag >> 3;
  put(out, message.data, start);
  switch (below(24)) {
    case 0: break;
    case 1:
      for (uint64_t copies = 2 + below(2) * below(8); copies; copies--) put(out, start, end);
      break;
    case 2:
      put(out, start, end);
      tfckpt_put_number(out, 1 + (uint32_t)below(16), edge_number());
      break;
    case 3: tfckpt_put_bytes(out, 1 + (uint32_t)below(16), field.bytes); break;
    default:
      if ((field.tag & 7) == TFCKPT_WIRE_BYTES) {
        size_t contents = tfckpt_message_begin(out, number);
        mutate_message(field.bytes, out);
        tfckpt_message_end(out, contents);
      } else {
        tfckpt_put_number(out, number, edge_number());
      }
  }
  put(out, end, message.data + message.size);
}

/* Changes about one value in three. */
static void rebuild_block(tfckpt_block *block, tfckpt_table_builder *builder) {
  while (tfckpt_block_next(block)) {
    tfckpt_buffer changed = {0};
    tfckpt_bytes value = tfckpt_block_value(block);
    if (value.size && !below(3)) {
      mutate_message(value, &changed);
      value = tfckpt_buffer_bytes(&changed);
    }
    tfckpt_table_add(builder, tfckpt_buffer_bytes(&block->key), value, 0);
    tfckpt_buffer_free(&changed);
  }
}

static bool mutate_table(tfckpt_bytes contents, tfckpt_buffer *out) {
  REQUIRE(contents.data);
  tfckpt_file file = tfckpt_memory_file("", contents.data, contents.size);
  tfckpt_arena arena = {0};
  tfckpt_table table;
  tfckpt_table_builder builder = {0};
  bool is_table = !tfckpt_table_open(&file, &arena, &table, ERR) && table.block_count == 1;
  if (is_table) {
    tfckpt_block block;
    if (!tfckpt_block_open(&block, &file, table.blocks, UINT64_MAX, false, &arena, ERR))
      rebuild_block(&block, &builder);
    tfckpt_block_close(&block);
    REQUIRE(!tfckpt_table_finish(&builder, ERR));
    tfckpt_table_seal(&builder);
    tfckpt_buffer_append(out, builder.framing.data, builder.framing.size);
  }
  tfckpt_table_builder_free(&builder);
  tfckpt_arena_free(&arena);
  return is_table;
}

static bool mutate_fcv1(tfckpt_bytes contents, tfckpt_buffer *out) {
  if (!tfckpt_starts_with(contents, TFCKPT_FCV1_MAGIC)) return false;
  const char *at = contents.data + strlen(TFCKPT_FCV1_MAGIC), *end = contents.data + contents.size;
  for (uint64_t size;;) {
    const char *item =
        (const char *)tfckpt_varint_get((const uint8_t *)at, (const uint8_t *)end, &size);
    if (!item || !size || size > (uint64_t)(end - item)) return false;
    if (!below(4)) {
      put(out, contents.data, at);
      tfckpt_buffer_put(out, 0); /* a length, as tfckpt_message_begin leaves it */
      size_t start = out->size;
      mutate_message(tfckpt_span(item, size), out);
      tfckpt_message_end(out, start);
      put(out, item + size, end);
      return true;
    }
    at = item + size;
  }
}

static bool mutate_safetensors(tfckpt_bytes contents, tfckpt_buffer *out) {
  uint64_t size;
  if (contents.size <= sizeof size || contents.data[sizeof size] != '{') return false;
  memcpy(&size, contents.data, sizeof size);
  if (size > contents.size - sizeof size) return false;
  const char *header = contents.data + sizeof size;
  put(out, contents.data, header);
  size_t start = out->size;
  mutate_text(tfckpt_span(header, size), out);
  memcpy(out->data + start - sizeof size, &(uint64_t){out->size - start}, sizeof size);
  put(out, header + size, contents.data + contents.size);
  return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  fuzz_input input;
  random_state = tfckpt_mix(seed);
  if (below(2) || !input_parse(tfckpt_span(data, size), &input))
    return LLVMFuzzerMutate(data, size, max_size);
  tfckpt_buffer out = {0};
  tfckpt_buffer_put(&out, below(16) ? data[0] : (uint8_t)below(256));
  tfckpt_buffer_put(&out, below(16) ? data[1] : (uint8_t)below(256));
  if (input.file_count)
    tfckpt_buffer_printf(&out, "%s", input.text);
  else
    mutate_text(tfckpt_text(input.text), &out);
  for (size_t i = 0, chosen = below(TFCKPT_MAX(input.file_count, 1)); i < input.file_count; i++) {
    tfckpt_bytes contents = input.files[i].contents;
    tfckpt_buffer_printf(&out, SEPARATOR "%s\n", input.files[i].name);
    /* The object graph's target has empty files, which are only names. */
    if (i != (input.files[chosen].contents.size ? chosen : 0))
      tfckpt_buffer_append(&out, contents.data, contents.size);
    else if (!mutate_table(contents, &out) && !mutate_fcv1(contents, &out) &&
             !mutate_safetensors(contents, &out))
      mutate_message(contents, &out);
  }
  size = TFCKPT_MIN(out.size, max_size);
  memcpy(data, out.data, size);
  tfckpt_buffer_free(&out);
  input_free(&input);
  return size;
}
