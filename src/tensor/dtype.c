#include "tensor/dtype.h"

#include <strings.h>

#include "base/error.h"
#include "base/number.h"
#include "base/system.h"

enum { PLAIN = false, QUANTIZED = true, WHOLE_ONLY = false, ASSEMBLED = true };

#define ROW(id, name, enum_name, kind, size, bits, quantized, assembled) \
  [TFCKPT_##id] = {name, "DT_" enum_name, TFCKPT_KIND_##kind, size, bits, quantized, assembled}

const tfckpt_dtype_info tfckpt_dtypes[] = {
    {"unknown", "DT_INVALID", TFCKPT_KIND_UNREADABLE, 0, 0, PLAIN, WHOLE_ONLY},
    ROW(FLOAT32, "float32", "FLOAT", FLOAT, 4, 32, PLAIN, ASSEMBLED),
    ROW(FLOAT64, "float64", "DOUBLE", FLOAT, 8, 64, PLAIN, ASSEMBLED),
    ROW(INT32, "int32", "INT32", SIGNED, 4, 32, PLAIN, ASSEMBLED),
    ROW(UINT8, "uint8", "UINT8", UNSIGNED, 1, 8, PLAIN, ASSEMBLED),
    ROW(INT16, "int16", "INT16", SIGNED, 2, 16, PLAIN, ASSEMBLED),
    ROW(INT8, "int8", "INT8", SIGNED, 1, 8, PLAIN, ASSEMBLED),
    ROW(STRING, "string", "STRING", BYTES, sizeof(tfckpt_bytes), 0, PLAIN, WHOLE_ONLY),
    ROW(COMPLEX64, "complex64", "COMPLEX64", COMPLEX, 8, 64, PLAIN, ASSEMBLED),
    ROW(INT64, "int64", "INT64", SIGNED, 8, 64, PLAIN, ASSEMBLED),
    ROW(BOOL, "bool", "BOOL", BOOL, 1, 1, PLAIN, ASSEMBLED),
    ROW(QINT8, "qint8", "QINT8", SIGNED, 1, 8, QUANTIZED, ASSEMBLED),
    ROW(QUINT8, "quint8", "QUINT8", UNSIGNED, 1, 8, QUANTIZED, ASSEMBLED),
    ROW(QINT32, "qint32", "QINT32", SIGNED, 4, 32, QUANTIZED, ASSEMBLED),
    ROW(BFLOAT16, "bfloat16", "BFLOAT16", FLOAT, 2, 16, PLAIN, ASSEMBLED),
    ROW(QINT16, "qint16", "QINT16", SIGNED, 2, 16, QUANTIZED, WHOLE_ONLY),
    ROW(QUINT16, "quint16", "QUINT16", UNSIGNED, 2, 16, QUANTIZED, WHOLE_ONLY),
    ROW(UINT16, "uint16", "UINT16", UNSIGNED, 2, 16, PLAIN, WHOLE_ONLY),
    ROW(COMPLEX128, "complex128", "COMPLEX128", COMPLEX, 16, 128, PLAIN, ASSEMBLED),
    ROW(FLOAT16, "float16", "HALF", FLOAT, 2, 16, PLAIN, WHOLE_ONLY),
    ROW(RESOURCE, "resource", "RESOURCE", UNREADABLE, 0, 0, PLAIN, WHOLE_ONLY),
    ROW(VARIANT, "variant", "VARIANT", BYTES, sizeof(tfckpt_bytes), 0, PLAIN, WHOLE_ONLY),
    ROW(UINT32, "uint32", "UINT32", UNSIGNED, 4, 32, PLAIN, WHOLE_ONLY),
    ROW(UINT64, "uint64", "UINT64", UNSIGNED, 8, 64, PLAIN, WHOLE_ONLY),
    ROW(FLOAT8_E5M2, "float8_e5m2", "FLOAT8_E5M2", FLOAT, 1, 8, PLAIN, WHOLE_ONLY),
    ROW(FLOAT8_E4M3FN, "float8_e4m3fn", "FLOAT8_E4M3FN", FLOAT, 1, 8, PLAIN, WHOLE_ONLY),
    ROW(FLOAT8_E4M3FNUZ, "float8_e4m3fnuz", "FLOAT8_E4M3FNUZ", FLOAT, 1, 8, PLAIN, WHOLE_ONLY),
    ROW(FLOAT8_E4M3B11FNUZ, "float8_e4m3b11fnuz", "FLOAT8_E4M3B11FNUZ", FLOAT, 1, 8, PLAIN,
        WHOLE_ONLY),
    ROW(FLOAT8_E5M2FNUZ, "float8_e5m2fnuz", "FLOAT8_E5M2FNUZ", FLOAT, 1, 8, PLAIN, WHOLE_ONLY),
    ROW(INT4, "int4", "INT4", SIGNED, 1, 4, PLAIN, ASSEMBLED),
    ROW(UINT4, "uint4", "UINT4", UNSIGNED, 1, 4, PLAIN, ASSEMBLED),
    ROW(INT2, "int2", "INT2", SIGNED, 1, 2, PLAIN, WHOLE_ONLY),
    ROW(UINT2, "uint2", "UINT2", UNSIGNED, 1, 2, PLAIN, WHOLE_ONLY),
    ROW(FLOAT4_E2M1FN, "float4_e2m1fn", "FLOAT4_E2M1FN", FLOAT, 1, 4, PLAIN, WHOLE_ONLY),
};

static const struct {
  const char *name;
  tfckpt_dtype dtype;
} SHORT_NAMES[] = {
    {"f64", TFCKPT_FLOAT64},
    {"fp64", TFCKPT_FLOAT64},
    {"f32", TFCKPT_FLOAT32},
    {"fp32", TFCKPT_FLOAT32},
    {"f16", TFCKPT_FLOAT16},
    {"fp16", TFCKPT_FLOAT16},
    {"bf16", TFCKPT_BFLOAT16},
    {"e5m2", TFCKPT_FLOAT8_E5M2},
    {"f8_e5m2", TFCKPT_FLOAT8_E5M2},
    {"e4m3", TFCKPT_FLOAT8_E4M3FN},
    {"e4m3fn", TFCKPT_FLOAT8_E4M3FN},
    {"f8_e4m3", TFCKPT_FLOAT8_E4M3FN},
    {"i8", TFCKPT_INT8},
    {"i16", TFCKPT_INT16},
    {"i32", TFCKPT_INT32},
    {"i64", TFCKPT_INT64},
    {"u8", TFCKPT_UINT8},
    {"u16", TFCKPT_UINT16},
    {"u32", TFCKPT_UINT32},
    {"u64", TFCKPT_UINT64},
    {"c64", TFCKPT_COMPLEX64},
    {"c128", TFCKPT_COMPLEX128},
    {"str", TFCKPT_STRING},
};

const tfckpt_dtype_info *tfckpt_dtype_describe(tfckpt_dtype dtype) {
  return &tfckpt_dtypes[(size_t)dtype < TFCKPT_COUNT(tfckpt_dtypes) ? dtype : 0];
}

tfckpt_status tfckpt_dtype_parse(const char *name, tfckpt_dtype *out, tfckpt_error *err) {
  for (size_t i = 1; i < TFCKPT_COUNT(tfckpt_dtypes); i++) {
    const char *enum_name = tfckpt_dtypes[i].enum_name;
    if (!strcasecmp(name, tfckpt_dtypes[i].name) || !strcasecmp(name, enum_name) ||
        !strcasecmp(name, enum_name + strlen("DT_"))) {
      *out = (tfckpt_dtype)i;
      return TFCKPT_OK;
    }
  }
  for (size_t i = 0; i < TFCKPT_COUNT(SHORT_NAMES); i++) {
    if (!strcasecmp(name, SHORT_NAMES[i].name)) {
      *out = SHORT_NAMES[i].dtype;
      return TFCKPT_OK;
    }
  }
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "unknown dtype '%.100s'; dtypes are named like float32, bfloat16 or int64",
                     name);
}

tfckpt_status tfckpt_dtype_check(tfckpt_dtype dtype, tfckpt_error *err) {
  if (tfckpt_dtype_size(dtype)) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "dtype %d (%s) has no values that can be read",
                     (int)dtype, tfckpt_dtype_name(dtype));
}

#define SWAP_EACH(bits)                                  \
  for (uint64_t i = 0; i < count; i++) {                 \
    uint##bits##_t word;                                 \
    memcpy(&word, bytes + i * sizeof word, sizeof word); \
    word = __builtin_bswap##bits(word);                  \
    memcpy(bytes + i * sizeof word, &word, sizeof word); \
  }

TFCKPT_VECTORIZED static void swap_words(char *bytes, uint64_t count, size_t size) {
  if (size == 2) SWAP_EACH(16)
  if (size == 4) SWAP_EACH(32)
  if (size == 8) SWAP_EACH(64)
}

void tfckpt_dtype_swap(tfckpt_dtype dtype, void *elements, uint64_t count) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  size_t parts = info->kind == TFCKPT_KIND_COMPLEX ? 2 : 1;
  swap_words(elements, count * parts, info->size / parts);
}
