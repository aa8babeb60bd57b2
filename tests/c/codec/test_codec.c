#include "codec/table.h"
#include "codec/table_builder.h"
#include "codec/tensor_proto.h"
#include "codec/text_tokens.h"
#include "codec/varints.h"
#include "support.h"
#include "tensor/dtype.h"

#define BYTES(literal) tfckpt_span(literal, sizeof(literal) - 1)

static void assert_holds(tfckpt_buffer *buffer, tfckpt_bytes expected) {
  assert_int_equal(buffer->size, expected.size);
  assert_memory_equal(buffer->data, expected.data, expected.size);
  tfckpt_buffer_free(buffer);
}

static void slice_keys_are_ordered_codes(void **state) {
  (void)state;
  tfckpt_buffer key = {0};
  tfckpt_put_slice_key(&key, BYTES("w"), 2, (tfckpt_extent[]){{2, 2}, {0, TFCKPT_WHOLE}});
  assert_holds(&key, BYTES("\x00\x77\x00\x01\x01\x02\x82\x82\x80\x7f"));
  tfckpt_put_slice_key(&key, BYTES("\x00\xff"), 0, NULL);
  assert_holds(&key, BYTES("\x00\x00\xff\xff\x00\x00\x01\x00"));
  tfckpt_put_slice_key(&key, BYTES(""), 3,
                       (tfckpt_extent[]){{63, 64}, {8191, 8192}, {1LL << 31, 1LL << 55}});
  assert_holds(&key,
               BYTES("\x00\x00\x01\x01\x03\xbf\xc0\x40\xdf\xff\xe0\x20\x00\xf8\x80\x00\x00\x00"
                     "\xff\x80\x80\x00\x00\x00\x00\x00\x00"));
}

static void the_wire_reader_stops_at_malformed_fields(void **state) {
  (void)state;
  const tfckpt_bytes bad[] = {
      BYTES("\x08"),     BYTES("\x0a\x05xx"),
      BYTES("\x0d\x01"), BYTES("\x0b"),
      BYTES("\x00\x00"), BYTES("\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")};
  tfckpt_field field;
  for (size_t i = 0; i < TFCKPT_COUNT(bad); i++) {
    tfckpt_wire wire = tfckpt_wire_of(bad[i]);
    assert_true(!tfckpt_wire_next(&wire, &field) && wire.malformed);
  }
}

static void a_long_nested_message_gets_its_length(void **state) {
  (void)state;
  tfckpt_buffer out = {0};
  size_t start = tfckpt_message_begin(&out, 3);
  for (int i = 0; i < 100; i++) tfckpt_put_number(&out, 1, 7);
  tfckpt_message_end(&out, start);
  assert_int_equal(out.size, 203);
  out.size = 5;
  assert_holds(&out, BYTES("\x1a\xc8\x01\x08\x07"));
}

static void bulk_varints_agree_with_single_ones(void **state) {
  (void)state;
  enum { COUNT = 3000 };
  static const tfckpt_dtype DTYPES[] = {TFCKPT_INT64, TFCKPT_UINT64, TFCKPT_INT32, TFCKPT_UINT16,
                                        TFCKPT_INT8};
  static uint64_t elements[COUNT], decoded[COUNT];
  static uint8_t bulk[COUNT * TFCKPT_MAX_VARINT], single[sizeof bulk];
  uint64_t seed = 5;
  for (int round = 0; round < 130; round++) {
    tfckpt_dtype dtype = DTYPES[round % 5];
    size_t size = tfckpt_dtype_size(dtype), unused = 64 - 8 * size;
    uint8_t *end = single;
    for (size_t i = 0; i < COUNT; i++) {
      uint64_t value = random_next(&seed) >> random_between(&seed, round * 63 / 129, 63) << unused;
      value = tfckpt_dtype_describe(dtype)->kind == TFCKPT_KIND_SIGNED
                  ? (uint64_t)((int64_t)value >> unused)
                  : value >> unused;
      memcpy((char *)elements + i * size, &value, size);
      end = tfckpt_varint_put(end, value);
    }
    size_t length = (size_t)(end - single), skipped = (size_t)random_between(&seed, 0, COUNT);
    assert_int_equal(tfckpt_varints_size(dtype, elements, COUNT), length);
    assert_int_equal(tfckpt_varints_encode(dtype, elements, COUNT, bulk), length);
    assert_int_equal(memcmp(bulk, single, length), 0);
    assert_int_equal(tfckpt_varints_count(bulk, length), COUNT);
    const uint8_t *at = tfckpt_varints_skip(single, end, skipped);
    assert_ptr_equal(tfckpt_varints_decode(at, end, dtype, COUNT - skipped, decoded), end);
    assert_int_equal(memcmp(decoded, (char *)elements + skipped * size, (COUNT - skipped) * size),
                     0);
    assert_null(tfckpt_varints_decode(single, end - 1, dtype, COUNT, decoded));
  }
  /* Ten bytes are the most, wherever they lie among the vectors. */
  for (size_t at = 0; at < 500; at++) {
    memset(bulk, 1, 1000);
    memset(bulk + at, 0x80, 9);
    assert_ptr_equal(tfckpt_varints_decode(bulk, bulk + 1000, TFCKPT_INT64, 900, decoded),
                     bulk + 909);
    assert_int_equal(decoded[at], 1ULL << 63);
    bulk[at + 9] = 0x80;
    assert_null(tfckpt_varints_decode(bulk, bulk + 1000, TFCKPT_INT64, 900, decoded));
  }
}

static void a_built_table_reads_back(void **state) {
  (void)state;
  enum { COUNT = 40000 };
  tfckpt_table_builder builder = {0};
  for (uint32_t i = 0; i < COUNT; i++)
    tfckpt_table_add(&builder, tfckpt_span(&(uint32_t){__builtin_bswap32(i)}, 4),
                     tfckpt_span("0123456789abcdef", i % 17), 0);
  assert_ok(tfckpt_table_finish(&builder, ERR));
  tfckpt_table_seal(&builder);

  tfckpt_file file = tfckpt_memory_file("table", builder.framing.data, builder.framing.size);
  tfckpt_arena arena = {0};
  tfckpt_table table;
  uint32_t seen = 0;
  assert_ok(tfckpt_table_open(&file, &arena, &table, ERR));
  assert_true(table.block_count > 1);
  for (size_t i = 0; i < table.block_count; i++) {
    tfckpt_block block;
    assert_ok(tfckpt_block_open(&block, &file, &table.blocks[i], i % 2 ? 0 : UINT64_MAX, true,
                                &arena, ERR));
    assert_ok(tfckpt_block_verify(&block, &table.blocks[i], ERR));
    for (; tfckpt_block_next(&block); seen++) {
      assert_int_equal(__builtin_bswap32(tfckpt_load32(block.key.data)), seen);
      assert_true(tfckpt_bytes_equal(tfckpt_block_value(&block),
                                     tfckpt_span("0123456789abcdef", seen % 17)));
    }
    assert_ok(tfckpt_block_close(&block));
  }
  assert_int_equal(seen, COUNT);
  tfckpt_arena_free(&arena);
  tfckpt_table_builder_free(&builder);
}

static void text_escapes_go_both_ways(void **state) {
  (void)state;
  tfckpt_buffer out = {0};
  assert_true(tfckpt_text_unescape(BYTES("a\\n\\303\\251\\x41\\u00e9\\U0001F642\\0\\\\"), &out));
  assert_holds(&out, BYTES("a\n\xc3\xa9"
                           "A\xc3\xa9\xf0\x9f\x99\x82\0\\"));
  assert_false(tfckpt_text_unescape(BYTES("C:\\Users"), &out));
  tfckpt_buffer_free(&out);
  tfckpt_text_escape(BYTES("\"\t\0\x7f\xff"), &out);
  assert_holds(&out, BYTES("\\\"\\t\\000\\177\xff"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(slice_keys_are_ordered_codes),
      cmocka_unit_test(the_wire_reader_stops_at_malformed_fields),
      cmocka_unit_test(a_long_nested_message_gets_its_length),
      cmocka_unit_test(bulk_varints_agree_with_single_ones),
      cmocka_unit_test(a_built_table_reads_back),
      cmocka_unit_test(text_escapes_go_both_ways),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
