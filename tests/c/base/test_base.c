#include <sched.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/crc.h"
#include "base/map.h"
#include "base/parallel.h"
#include "base/pattern.h"
#include "base/printer.h"
#include "support.h"

static void crc_has_the_known_values(void **state) {
  (void)state;
  assert_int_equal(tfckpt_crc32c(0, "123456789", 9), 0xe3069283);
  assert_int_equal(tfckpt_crc(TFCKPT_CRC32, 0, "123456789", 9), 0xcbf43926);
  assert_int_equal(tfckpt_crc_mask(0xe3069283), 0xc78ab0e5);
  assert_int_equal(tfckpt_crc_unmask(0xc78ab0e5), 0xe3069283);
}

static void crc_shares_add_up_in_any_order(void **state) {
  (void)state;
  uint64_t seed = 1;
  char message[5000];
  for (int round = 0; round < 300; round++) {
    tfckpt_crc_kind kind = round % 2 ? TFCKPT_CRC32 : TFCKPT_CRC32C;
    size_t size = (size_t)random_between(&seed, 1, sizeof message), cuts[64] = {0}, runs = 0;
    uint32_t before = round % 3 ? (uint32_t)random_next(&seed) : 0;
    random_fill(&seed, message, size);
    for (; cuts[runs] < size; runs++) {
      size_t end = cuts[runs] + (size_t)random_between(&seed, 80, 400);
      cuts[runs + 1] = TFCKPT_MIN(size, end);
    }
    tfckpt_crc_fold folds[3];
    for (int i = 0; i < 3; i++)
      folds[i] = (tfckpt_crc_fold){.kind = kind, .seed = before, .size = size};
    for (size_t i = 0, shift = random_next(&seed) % runs; i < runs; i++) {
      size_t run = (i + shift) % runs;
      tfckpt_crc_fold_run(&folds[random_next(&seed) % 3], cuts[run], message + cuts[run],
                          cuts[run + 1] - cuts[run]);
    }
    tfckpt_crc_share sum = {0};
    for (int i = 0; i < 3; i++) tfckpt_crc_share_add(&sum, tfckpt_crc_fold_share(&folds[i]));
    assert_true(tfckpt_crc_share_is_whole(sum, size));
    assert_int_equal(sum.crc, tfckpt_crc(kind, before, message, size));
  }
}

/* The byte count is right and the two copies cancel in the CRC, so only the cover can tell. */
static void a_run_seen_twice_does_not_stand_for_one_unseen(void **state) {
  (void)state;
  char zeros[100] = {0};
  tfckpt_crc_fold fold = {.kind = TFCKPT_CRC32C, .size = 400};
  for (size_t i = 0; i < 4; i++) tfckpt_crc_fold_run(&fold, i == 2 ? 100 : i * 100, zeros, 100);
  assert_false(tfckpt_crc_share_is_whole(tfckpt_crc_fold_share(&fold), 400));
}

static void crc_joins_across_any_distance(void **state) {
  (void)state;
  for (tfckpt_crc_kind kind = TFCKPT_CRC32C; kind <= TFCKPT_CRC32; kind++) {
    assert_int_equal(
        tfckpt_crc_join(kind, tfckpt_crc(kind, 0, "1234", 4), tfckpt_crc(kind, 0, "56789", 5), 5),
        tfckpt_crc(kind, 0, "123456789", 9));
    /* Two skips of 2^k bytes are one of 2^(k+1), which checks each power and where they repeat. */
    for (int k = 0; k < 62; k++)
      assert_int_equal(tfckpt_crc_join(kind, tfckpt_crc_join(kind, 7, 0, 1ULL << k), 0, 1ULL << k),
                       tfckpt_crc_join(kind, 7, 0, 2ULL << k));
  }
}

static void an_arena_reuses_what_is_rewound(void **state) {
  (void)state;
  tfckpt_arena arena = {0};
  const char *kept = tfckpt_arena_printf(&arena, "%s-%d", "kept", 7);
  tfckpt_arena_mark mark = tfckpt_arena_here(&arena);
  char *large = tfckpt_arena_zeroed(&arena, 3, TFCKPT_MIB);
  assert_int_equal((uintptr_t)large % 64, 0);
  tfckpt_arena_rewind(&arena, mark);
  assert_ptr_equal(tfckpt_arena_alloc(&arena, 2, TFCKPT_MIB), large);
  assert_string_equal(kept, "kept-7");
  assert_null(tfckpt_arena_alloc(&arena, SIZE_MAX / 2, 4));
  tfckpt_arena_free(&arena);
}

static void an_arena_aligns_whatever_came_before(void **state) {
  (void)state;
  uint64_t seed = 2;
  for (int round = 0; round < 200; round++) {
    tfckpt_arena arena = {0};
    for (int i = 0; i < 20; i++) {
      size_t size = (size_t)random_between(&seed, 1, 16 << round % 10);
      uintptr_t address = (uintptr_t)tfckpt_arena_zeroed(&arena, size, 1);
      assert_int_equal(address % (size >= TFCKPT_KIB ? 64 : size >= 16 ? 16 : 8), 0);
      assert_non_null(tfckpt_arena_string(&arena, tfckpt_span("odd", size % 4)));
    }
    tfckpt_arena_free(&arena);
  }
}

static void assert_digits_are_printf_s(uint64_t value, int least) {
  char expected[32];
  tfckpt_digits room;
  snprintf(expected, sizeof expected, "%0*" PRIu64, least, value);
  assert_string_equal(tfckpt_unsigned_text(value, (size_t)least, &room), expected);
  snprintf(expected, sizeof expected, "%" PRId64, (int64_t)value);
  assert_string_equal(tfckpt_signed_text((int64_t)value, &room), expected);
}

static void digits_are_those_of_printf(void **state) {
  (void)state;
  uint64_t seed = 3, power = 1;
  for (int i = 0; i < 20; i++, power *= 10) {
    assert_digits_are_printf_s(power - 1, 1);
    assert_digits_are_printf_s(power, 1);
  }
  assert_digits_are_printf_s(1ULL << 63, 1);
  for (uint64_t i = 0; i < 10000; i++) {
    assert_digits_are_printf_s(i * 10001, 1);
    assert_digits_are_printf_s(random_next(&seed) >> i % 64, (int)random_between(&seed, 1, 16));
  }
}

static void a_map_finds_what_was_inserted(void **state) {
  (void)state;
  static uint32_t keys[5000];
  tfckpt_map map = {0};
  for (uint32_t i = 0; i < TFCKPT_COUNT(keys); i++) {
    keys[i] = i % 3000;
    assert_int_equal(*tfckpt_map_insert(&map, tfckpt_span(&keys[i], 4), i), i % 3000);
  }
  assert_int_equal(map.count, 3000);
  assert_int_equal(*tfckpt_map_find(&map, tfckpt_span(&(uint32_t){2999}, 4)), 2999);
  assert_null(tfckpt_map_find(&map, tfckpt_span(&(uint32_t){3000}, 4)));
  tfckpt_map_free(&map);
}

static tfckpt_status count_or_fail(void *context, uint64_t index, unsigned worker,
                                   tfckpt_error *err) {
  (void)worker;
  ((char *)context)[index]++;
  return index >= 700 ? tfckpt_fail(err, TFCKPT_IO, "step %" PRIu64, index) : TFCKPT_OK;
}

static void a_loop_runs_each_step_once_and_reports_the_first_failure(void **state) {
  (void)state;
  char counts[1000] = {0};
  assert_fails(tfckpt_parallel_for(1000, 16, 5, count_or_fail, counts, ERR), TFCKPT_IO, "step 700");
  for (size_t i = 0; i <= 700; i++) assert_int_equal(counts[i], 1);
}

typedef struct meeting {
  _Atomic int arrived;
  cpu_set_t allowed[2];
} meeting;

static tfckpt_status meet(void *context, uint64_t index, unsigned worker, tfckpt_error *err) {
  (void)index;
  meeting *both = context;
  for (both->arrived++; both->arrived < 2;) sched_yield();
  return sched_getaffinity(0, sizeof(cpu_set_t), &both->allowed[worker]) == 0
             ? TFCKPT_OK
             : tfckpt_fail_errno(err, "no affinity");
}

static void a_loop_pins_no_thread(void **state) {
  (void)state;
  cpu_set_t before;
  meeting both = {0};
  assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
  assert_ok(tfckpt_parallel_for(2, 1, 2, meet, &both, ERR));
  for (size_t i = 0; i < 2; i++) assert_true(CPU_EQUAL(&both.allowed[i], &before));
}

static void patterns_take_both_spellings_of_a_group(void **state) {
  (void)state;
  tfckpt_pattern *pattern;
  tfckpt_buffer out = {0};
  bool found;
  assert_fails(tfckpt_pattern_new(tfckpt_text("a("), &pattern, ERR), TFCKPT_INVALID_ARGUMENT,
               "'a('");
  assert_ok(tfckpt_pattern_new(tfckpt_text("layer_(\\d+)/"), &pattern, ERR));
  assert_ok(tfckpt_pattern_replace(pattern, tfckpt_text("\xff/layer_11/layer_2/w"),
                                   "l.$1.\\1\\=\\g<1>.", &out, &found, ERR));
  assert_true(found);
  assert_string_equal(tfckpt_buffer_text(&out), "\xff/l.11.11=11.l.2.2=2.w");
  tfckpt_buffer_free(&out);
  tfckpt_pattern_free(pattern);
}

static void utf8_is_judged_strictly(void **state) {
  (void)state;
  assert_true(tfckpt_is_utf8(tfckpt_text("a\xc3\xa9\xe6\x9d\x83\xf0\x9f\x99\x82")));
  const char *bad[] = {"\x80",         "\xc0\x80",         "\xe0\x9f\xbf",
                       "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe6\x9d"};
  for (size_t i = 0; i < TFCKPT_COUNT(bad); i++) assert_false(tfckpt_is_utf8(tfckpt_text(bad[i])));
}

static void sizes_parse_as_people_write_them(void **state) {
  (void)state;
  static const struct {
    const char *text;
    uint64_t size;
  } GOOD[] = {{"1000", 1000}, {"5GB", 5000000000},  {" 512 MiB ", 512 << 20},
              {"1.5k", 1500}, {"2gib", 2ULL << 30}, {"7B", 7}};
  const char *bad[] = {"", "0", "-1", "GB", "5XB", "1,5GB", "1e3", "99999999999TB"};
  uint64_t size;
  for (size_t i = 0; i < TFCKPT_COUNT(GOOD); i++) {
    assert_ok(tfckpt_size_parse(GOOD[i].text, &size, ERR));
    assert_int_equal(size, GOOD[i].size);
  }
  for (size_t i = 0; i < TFCKPT_COUNT(bad); i++)
    assert_fails(tfckpt_size_parse(bad[i], &size, ERR), TFCKPT_INVALID_ARGUMENT, "is not a size");
}

static void a_long_name_leaves_room_for_the_cause(void **state) {
  (void)state;
  char name[5000] = {0};
  memset(name, 'n', sizeof name - 1);
  tfckpt_status st = tfckpt_fail(ERR, TFCKPT_IO, "the cause");
  assert_fails(tfckpt_context(ERR, st, "tensor '%s'", name), TFCKPT_IO, "...: the cause");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(crc_has_the_known_values),
      cmocka_unit_test(crc_shares_add_up_in_any_order),
      cmocka_unit_test(a_run_seen_twice_does_not_stand_for_one_unseen),
      cmocka_unit_test(crc_joins_across_any_distance),
      cmocka_unit_test(an_arena_reuses_what_is_rewound),
      cmocka_unit_test(an_arena_aligns_whatever_came_before),
      cmocka_unit_test(digits_are_those_of_printf),
      cmocka_unit_test(a_map_finds_what_was_inserted),
      cmocka_unit_test(a_loop_runs_each_step_once_and_reports_the_first_failure),
      cmocka_unit_test(a_loop_pins_no_thread),
      cmocka_unit_test(patterns_take_both_spellings_of_a_group),
      cmocka_unit_test(utf8_is_judged_strictly),
      cmocka_unit_test(sizes_parse_as_people_write_them),
      cmocka_unit_test(a_long_name_leaves_room_for_the_cause),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
