#include <snappy-c.h>
#include <stdio.h>

#include "codec/table_builder.h"
#include "codec/table_recover.h"
#include "support.h"

enum { ENTRIES = 1200, VALUE_SIZE = 1000 };

typedef struct sample {
  tfckpt_buffer bytes;
  tfckpt_table whole;
  tfckpt_arena arena;
} sample;

static void build(sample *table) {
  tfckpt_table_builder builder = {0};
  uint64_t seed = 1;
  for (int i = 0; i < ENTRIES; i++) {
    char key[16], value[VALUE_SIZE] = {TFCKPT_TAG(1, BYTES)};
    snprintf(key, sizeof key, "key%05d", i);
    random_fill(&seed, value + 1, (size_t)random_between(&seed, 0, VALUE_SIZE - 1));
    tfckpt_table_add(&builder, tfckpt_text(key), tfckpt_span(value, sizeof value), 0);
  }
  assert_ok(tfckpt_table_finish(&builder, ERR));
  tfckpt_table_seal(&builder);
  *table = (sample){0};
  tfckpt_buffer_append(&table->bytes, builder.framing.data, builder.framing.size);
  tfckpt_table_builder_free(&builder);
  tfckpt_file file = tfckpt_memory_file("table", table->bytes.data, table->bytes.size);
  assert_ok(tfckpt_table_open(&file, &table->arena, &table->whole, ERR));
  assert_int_equal(table->whole.block_count, 5);
}

static void release(sample *table) {
  tfckpt_buffer_free(&table->bytes);
  tfckpt_arena_free(&table->arena);
}

static tfckpt_table recover(const void *data, size_t size, tfckpt_arena *arena) {
  tfckpt_file file = tfckpt_memory_file("table", data, size);
  tfckpt_table found;
  assert_ok(tfckpt_table_recover(&file, arena, &found, ERR));
  return found;
}

static uint64_t end_of(const tfckpt_block_handle *block) {
  return block->offset + block->size + TFCKPT_TABLE_TRAILER;
}

/* One byte changes and the file is cut. Exactly the blocks that neither touches are found. */
static void finds_the_intact_blocks(void **state) {
  (void)state;
  sample table;
  build(&table);
  uint64_t seed = 2;
  for (int round = 0; round < 40; round++) {
    size_t size = (size_t)random_between(&seed, 1, (int64_t)table.bytes.size);
    if (round % 4 == 0) size = table.bytes.size;
    size_t changed = (size_t)random_between(&seed, 0, (int64_t)size - 1);
    /* Half the time it is one of the lengths that a block starts with. */
    if (round % 2) changed = table.whole.blocks[round % 5].offset + (size_t)round % 3;
    table.bytes.data[changed] ^= 0x55;
    tfckpt_table found = recover(table.bytes.data, size, &table.arena);
    table.bytes.data[changed] ^= 0x55;
    size_t next = 0;
    for (size_t i = 0; i < table.whole.block_count; i++) {
      const tfckpt_block_handle *block = &table.whole.blocks[i];
      if (end_of(block) > size || (changed >= block->offset && changed < end_of(block))) continue;
      assert_true(next < found.block_count);
      assert_true(found.blocks[next].offset == block->offset &&
                  found.blocks[next].size == block->size);
      assert_true(tfckpt_bytes_compare(found.blocks[next++].last_key, block->last_key) <= 0);
    }
    assert_int_equal(found.block_count, next);
  }
  release(&table);
}

static void finds_snappy_blocks(void **state) {
  (void)state;
  sample table;
  build(&table);
  tfckpt_buffer packed = {0};
  for (size_t i = 0; i < table.whole.block_count; i++) {
    const tfckpt_block_handle *block = &table.whole.blocks[i];
    size_t size = snappy_max_compressed_length(block->size);
    char *room = tfckpt_buffer_room(&packed, size + TFCKPT_TABLE_TRAILER);
    assert_ok(snappy_compress(table.bytes.data + block->offset, block->size, room, &size));
    room[size] = 1;
    uint32_t crc = tfckpt_crc32c(0, room, size + 1) + (i == 1 ? 1 : 0);
    tfckpt_store32(room + size + 1, tfckpt_crc_mask(crc));
    packed.size += size + TFCKPT_TABLE_TRAILER;
  }
  assert_int_equal(recover(packed.data, packed.size, &table.arena).block_count, 4);
  assert_int_equal(recover(packed.data, packed.size - 1, &table.arena).block_count, 3);
  tfckpt_buffer_free(&packed);
  release(&table);
}

static void finds_nothing_in_other_bytes(void **state) {
  (void)state;
  static char bytes[1 << 18];
  tfckpt_arena arena = {0};
  assert_int_equal(recover(bytes, 0, &arena).block_count, 0);
  assert_int_equal(recover(bytes, sizeof bytes, &arena).block_count, 0);
  /* The end of a block, again and again. */
  for (size_t i = 4; i < sizeof bytes; i += 13) bytes[i] = 1;
  assert_int_equal(recover(bytes, sizeof bytes, &arena).block_count, 0);
  random_fill(&(uint64_t){3}, bytes, sizeof bytes);
  assert_int_equal(recover(bytes, sizeof bytes, &arena).block_count, 0);
  tfckpt_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(finds_the_intact_blocks),
                                     cmocka_unit_test(finds_snappy_blocks),
                                     cmocka_unit_test(finds_nothing_in_other_bytes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
