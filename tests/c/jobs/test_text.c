#include <locale.h>
#include <math.h>

#include "support.h"

static const char *text_of(tfckpt_dtype dtype, const void *element) {
  static char text[TFCKPT_NUMBER_TEXT_SIZE];
  assert_true(tfckpt_element_print(dtype, element, text, sizeof text) < sizeof text);
  return text;
}

static void elements(void **state) {
  (void)state;
  assert_string_equal(text_of(TFCKPT_FLOAT32, &(float){0.1F}), "0.1");
  assert_string_equal(text_of(TFCKPT_FLOAT64, &(double){1.0 / 3}), "0.3333333333333333");
  assert_string_equal(text_of(TFCKPT_FLOAT16, &(uint16_t){0x7bff}), "65504.0");
  assert_string_equal(text_of(TFCKPT_FLOAT4_E2M1FN, &(uint8_t){0xb}), "-1.5");
  assert_string_equal(text_of(TFCKPT_INT2, &(uint8_t){3}), "-1");
  assert_string_equal(text_of(TFCKPT_COMPLEX64, (float[]){-INFINITY, -NAN}), "-inf+nanj");
  assert_string_equal(text_of(TFCKPT_COMPLEX128, (double[]){-0x1p-1022, -0x1p-1022}),
                      "-2.2250738585072014e-308-2.2250738585072014e-308j");
  assert_string_equal(text_of(TFCKPT_VARIANT, &(tfckpt_bytes){"\x0a\x7f", 2}), "<Variant>");
  assert_string_equal(text_of(TFCKPT_RESOURCE, NULL), "?");
}

static void text_is_cut_to_fit(void **state) {
  (void)state;
  char text[4];
  tfckpt_bytes string = {"a\0\n", 3};
  assert_int_equal(tfckpt_element_print(TFCKPT_STRING, &string, NULL, 0), 7);
  assert_int_equal(tfckpt_element_print(TFCKPT_STRING, &string, text, sizeof text), 7);
  assert_string_equal(text, "a\\0");
}

static void summaries(void **state) {
  (void)state;
  const float values[12] = {0.5F, 1.0F / 3, 1e6F};
  const tfckpt_input inputs[] = {
      {.name = "w\0x", .name_size = 3, .dtype = TFCKPT_FLOAT32, SHAPE(3, 4), .data = values},
      {.name = "none", .dtype = TFCKPT_FLOAT32, SHAPE(0), .data = values}};
  tfckpt_source *source;
  void *data;
  size_t size, count;
  char *text;
  tfckpt_summary *all;
  assert_ok(tfckpt_open_arrays(inputs, TFCKPT_COUNT(inputs), &source, ERR));
  assert_ok(tfckpt_summarize_tensor(source, tfckpt_tensor_at(source, 1), 1, NULL, &text, ERR));
  assert_string_equal(text, "[0.5...]...");
  assert_ok(tfckpt_write_memory(source, NULL, &data, &size, ERR));
  tfckpt_close(source);
  assert_true(tfckpt_summarize_memory(data, size - 1, &all, &count, ERR) == TFCKPT_CORRUPT);
  assert_ok(tfckpt_summarize_memory(data, size, &all, &count, ERR));
  tfckpt_free(data);
  assert_int_equal(count, 2);
  assert_string_equal(all[0].name.data, "none");
  assert_string_equal(all[0].text, "");
  assert_true(tfckpt_bytes_equal(all[1].name, tfckpt_span("w\0x", 3)));
  assert_string_equal(all[1].text, "[0.5 0.333333343 1e+06 0][0 0 0 0][0 0...]...");
  tfckpt_free(all);
  tfckpt_free(text);
}

/* The locale is compiled here, since a machine may have none that writes "0,5". */
static void with_a_decimal_comma(void **state) {
  static const char definition[] =
      "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";
  write_file("definition", definition, strlen(definition));
  /* NOLINTNEXTLINE(cert-env33-c): a fixed command. It exits with 1 for the categories left out. */
  assert_int_not_equal(system("localedef -c -i definition ./comma 2>/dev/null"), -1);
  setenv("LOCPATH", ".", true);
  assert_non_null(setlocale(LC_NUMERIC, "comma"));
  assert_string_equal(localeconv()->decimal_point, ",");
  elements(state);
  summaries(state);
  setlocale(LC_NUMERIC, "C");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(elements), cmocka_unit_test(text_is_cut_to_fit), cmocka_unit_test(summaries),
      test_in_folder(with_a_decimal_comma)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
