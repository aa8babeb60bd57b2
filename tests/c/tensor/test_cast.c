/* tests/python/test_cast.py checks casts against NumPy. These hold the portable kernels to the ones
 * that it ran, and cover what Python cannot reach. */
#include <math.h>

#include "support.h"
#include "tensor/cast_small.h"

enum { CODES = 65536 };

static bool is_small(tfckpt_dtype dtype) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  return info->kind == TFCKPT_KIND_FLOAT && info->size < sizeof(float);
}

static void both_paths_expand_every_code_alike(void **state) {
  (void)state;
  static uint16_t codes[CODES];
  static float fast[CODES], portable[CODES];
  for (size_t i = 0; i < CODES; i++) codes[i] = (uint16_t)i;
  for (tfckpt_dtype dtype = 0; dtype <= TFCKPT_FLOAT4_E2M1FN; dtype++) {
    if (!is_small(dtype)) continue;
    tfckpt_small_expand(dtype, codes, CODES, fast);
    tfckpt_small_expand_portable(dtype, codes, CODES, portable);
    assert_memory_equal(fast, portable, sizeof fast);
  }
}

static void round_both_ways(const uint32_t *floats, tfckpt_dtype dtype, bool saturate) {
  static uint16_t fast[CODES], portable[CODES];
  tfckpt_cast_losses fast_losses = {0}, portable_losses = {0};
  tfckpt_small_round(floats, CODES, dtype, fast, saturate, &fast_losses);
  tfckpt_small_round_portable(floats, CODES, dtype, portable, saturate, &portable_losses);
  assert_true(memcmp(fast, portable, CODES * tfckpt_dtype_size(dtype)) == 0);
  assert_memory_equal(&fast_losses, &portable_losses, sizeof fast_losses);
}

/* Every upper half of a float, with the lower halves at and around each tie. */
static void both_paths_round_alike(void **state) {
  (void)state;
  static const uint32_t LOWER[] = {0,      1,      0xfff,  0x1000, 0x1001, 0x2000, 0x3000,
                                   0x4000, 0x7fff, 0x8000, 0x8001, 0xe001, 0xf000, 0xffff};
  static uint32_t floats[CODES];
  for (size_t j = 0; j < TFCKPT_COUNT(LOWER); j++) {
    for (uint32_t i = 0; i < CODES; i++) floats[i] = i << 16 | LOWER[j];
    for (tfckpt_dtype dtype = 0; dtype <= TFCKPT_FLOAT4_E2M1FN; dtype++) {
      if (!is_small(dtype)) continue;
      round_both_ways(floats, dtype, false);
      round_both_ways(floats, dtype, true);
    }
  }
}

static void overflow_without_saturation(void **state) {
  (void)state;
  const double values[] = {-1e300, INFINITY, 1e-300};
  tfckpt_cast_losses losses = {0};
  uint16_t halves[3];
  tfckpt_cast(TFCKPT_FLOAT64, values, TFCKPT_FLOAT16, halves, 3, false, &losses);
  assert_memory_equal(halves, ((uint16_t[]){0xfc00, 0x7c00, 0}), sizeof halves);
  assert_true(losses.overflows == 1 && losses.zeroed == 1);
  uint8_t bytes[3];
  tfckpt_cast(TFCKPT_FLOAT64, values, TFCKPT_FLOAT8_E4M3FN, bytes, 3, false, &losses);
  assert_memory_equal(bytes, ((uint8_t[]){0xff, 0x7f, 0}), sizeof bytes);
  assert_true(losses.overflows == 3 && losses.zeroed == 2);
}

/* The sanitizers watch over this one. */
static void any_bits_cast_alike_at_any_address(void **state) {
  (void)state;
  enum { COUNT = 1043, ROOM = COUNT * 16 };
  static uint64_t in[ROOM / 8], out[ROOM / 8];
  static char odd_in[ROOM + 1], odd_out[ROOM + 1];
  uint64_t seed = 1;
  random_fill(&seed, in, sizeof in);
  memcpy(odd_in + 1, in, sizeof in);
  size_t pairs = 0;
  for (tfckpt_dtype from = 0; from <= TFCKPT_FLOAT4_E2M1FN; from++) {
    for (tfckpt_dtype to = 0; to <= TFCKPT_FLOAT4_E2M1FN; to++) {
      if (!tfckpt_can_cast(from, to)) continue;
      tfckpt_cast(from, in, to, out, COUNT, true, NULL);
      tfckpt_cast(from, odd_in + 1, to, odd_out + 1, COUNT, true, NULL);
      assert_true(memcmp(out, odd_out + 1, COUNT * tfckpt_dtype_size(to)) == 0);
      pairs++;
    }
  }
  assert_int_equal(pairs, 28 * 28 + 2 * 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(both_paths_expand_every_code_alike),
                                     cmocka_unit_test(both_paths_round_alike),
                                     cmocka_unit_test(overflow_without_saturation),
                                     cmocka_unit_test(any_bits_cast_alike_at_any_address)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
