/* In hard cases the C library finds the digits and reads them back, but never sees or supplies a
 * decimal point that matters, since that is the locale's. */
#include "tensor/number_text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/printer.h"
#include "tensor/cast.h"

/* The number `digits` * 10^`scale`. */
typedef struct decimal {
  uint64_t digits;
  int scale;
} decimal;

static char *put_unsigned(char *out, uint64_t value) {
  return stpcpy(out, TFCKPT_UNSIGNED_TEXT(value));
}

static char *put_signed(char *out, int64_t value) {
  return stpcpy(out, TFCKPT_SIGNED_TEXT(value));
}

/* The powers of ten that a double holds exactly. Scaling by one of them rounds only once, which as
 * a rule settles a question at a twentieth of the C library's cost. */
static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* NaN if there is no such power. */
static double scale_by(double value, int power) {
  if (abs(power) >= (int)TFCKPT_COUNT(POWERS)) return NAN;
  return power < 0 ? value / POWERS[-power] : value * POWERS[power];
}

static bool round_quickly(double magnitude, int count, decimal *out) {
  if (count > FLT_DECIMAL_DIG || magnitude == 0) return false;
  int scale = (int)floor(log10(magnitude)) - (count - 1);
  double scaled = scale_by(magnitude, -scale);
  if (!(scaled > POWERS[count - 1] && scaled < POWERS[count] - 1)) return false;
  *out = (decimal){(uint64_t)(int64_t)(scaled + 0.5),
                   scale}; /* NOLINT(bugprone-incorrect-roundings) */
  return fabs(scaled - (double)out->digits) < 0.4999;
}

static decimal round_to_digits(double magnitude, int count) {
  decimal rounded;
  if (round_quickly(magnitude, count, &rounded)) return rounded;
  char text[TFCKPT_NUMBER_TEXT_SIZE];
  snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
  const char *exponent = strrchr(text, 'e');
  rounded = (decimal){0, (int)strtol(exponent + 1, NULL, 10) - (count - 1)};
  for (const char *at = text; at < exponent; at++)
    if (*at >= '0' && *at <= '9') rounded.digits = rounded.digits * 10 + (uint64_t)(*at - '0');
  return rounded;
}

/* As a double, or as a float if `single`. */
static double value_of(decimal number, bool single) {
  const uint64_t beyond_float = (1 << (DBL_MANT_DIG - FLT_MANT_DIG)) - 1;
  double value =
      number.digits >> DBL_MANT_DIG ? NAN : scale_by((double)number.digits, number.scale);
  /* Rounding twice can go wrong only by way of the point half-way between two floats. */
  bool half_way = (tfckpt_load64(&value) & beyond_float) == beyond_float / 2 + 1;
  if (!isnan(value) && !(single && half_way)) return single ? (float)value : value;
  char text[TFCKPT_NUMBER_TEXT_SIZE];
  put_signed(stpcpy(put_unsigned(text, number.digits), "e"), number.scale);
  return single ? strtof(text, NULL) : strtod(text, NULL);
}

static bool reads_back(decimal number, tfckpt_dtype dtype, double magnitude) {
  double value = value_of(number, dtype == TFCKPT_FLOAT32);
  if (tfckpt_dtype_size(dtype) == sizeof(uint16_t)) {
    uint16_t narrow;
    tfckpt_cast(TFCKPT_FLOAT64, &value, dtype, &narrow, 1, false, NULL);
    tfckpt_widen(dtype, &narrow, 1, &value);
  }
  return value == magnitude;
}

/* For nearly every float32 from 1e-14 to 1e29. It reads back from anything nearer than `reach`,
 * half the way to its neighbours. Scaled so that those are 1 to 10 away, the shortest such number
 * is the one multiple of ten, or else the nearest integer. Leaves close calls undecided. */
static bool shortest_float32(double magnitude, decimal *out) {
  enum {
    MANTISSA_BITS = DBL_MANT_DIG - 1,
    BIAS = DBL_MAX_EXP - 1,
    LOG10_OF_2 = 315653 /* / 2^20 */
  };
  const double margin = 1e-5;
  uint64_t bits = tfckpt_load64(&magnitude), exponent = bits >> MANTISSA_BITS,
           half_step_bits = (exponent - FLT_MANT_DIG) << MANTISSA_BITS;
  double half_step;
  memcpy(&half_step, &half_step_bits, sizeof half_step);
  int scale = ((int)exponent - BIAS - (FLT_MANT_DIG - 1)) * LOG10_OF_2 >> 20;
  double scaled = scale_by(magnitude, -scale), reach = scale_by(half_step, -scale);
  if (isnan(scaled) || bits == exponent << MANTISSA_BITS) return false;
  /* NOLINTNEXTLINE(bugprone-incorrect-roundings) */
  int64_t ones = (int64_t)(scaled + 0.5), tens = (int64_t)(scaled * 0.1 + 0.5);
  double to_ones = fabs(scaled - (double)ones), to_tens = fabs(scaled - (double)(10 * tens));
  int64_t shorter = to_tens < reach; /* a number, since a branch on it could not be guessed */
  *out = (decimal){(uint64_t)(ones + shorter * (tens - ones)), scale + (int)shorter};
  return fabs(to_tens - reach) > margin && to_ones < 0.5 - margin;
}

/* Starts from the most digits that the dtype always keeps: fewer are those, less trailing zeros. */
static decimal shortest(double magnitude, tfckpt_dtype dtype) {
  decimal quick = {0};
  if (dtype == TFCKPT_FLOAT32 && shortest_float32(magnitude, &quick)) return quick;
  int count = 1, exponent;
  if (dtype == TFCKPT_FLOAT32 && magnitude >= FLT_MIN) count = FLT_DIG;
  if (dtype == TFCKPT_FLOAT64 && magnitude >= DBL_MIN) count = DBL_DIG;
  bool power_of_two = frexp(magnitude, &exponent) == 0.5;
  for (; count < DBL_DECIMAL_DIG; count++) {
    decimal nearest = round_to_digits(magnitude, count),
            above = {nearest.digits + 1, nearest.scale};
    if (reads_back(nearest, dtype, magnitude)) return nearest;
    /* Floats lie further apart above a power of two than below it. */
    if (power_of_two && reads_back(above, dtype, magnitude)) return above;
  }
  return round_to_digits(magnitude, count);
}

/* As "%g" does, with an exponent from 10^`limit` up. `whole` follows a whole number without one. */
static char *put_decimal(char *out, decimal number, int limit, const char *whole) {
  for (; number.digits && number.digits % 10 == 0; number.digits /= 10) number.scale++;
  tfckpt_digits room;
  const char *digits = tfckpt_unsigned_text(number.digits, 1, &room);
  memset(room.text + TFCKPT_DIGITS, '0', TFCKPT_DIGITS);
  int count = (int)(room.text + TFCKPT_DIGITS - digits);
  int exponent = number.digits ? number.scale + count - 1 : 0;
  bool scientific = exponent < -4 || exponent >= limit;
  int before_point = scientific ? 1 : exponent + 1;
  /* Copies of a fixed size are the quickest, and what they add is overwritten or cut off. */
  if (before_point <= 0) {
    memcpy(out, "0.000", sizeof "0.000");
    out += strlen("0.") - before_point;
    memcpy(out, digits, DBL_DECIMAL_DIG);
    out += count;
  } else {
    memcpy(out, digits, DBL_DECIMAL_DIG);
    out += before_point;
    if (count > before_point) {
      *out = '.';
      memcpy(out + 1, digits + before_point, DBL_DECIMAL_DIG - 1);
      out += 1 + count - before_point;
    }
  }
  *out = '\0';
  if (!scientific) return count <= before_point ? stpcpy(out, whole) : out;
  out = stpcpy(out, exponent < 0 ? "e-" : "e+");
  return put_signed(stpcpy(out, abs(exponent) < 10 ? "0" : ""), abs(exponent));
}

static char *put_as_tensorflow(char *out, double magnitude, tfckpt_dtype dtype) {
  bool wide = dtype == TFCKPT_FLOAT64;
  int count = wide ? DBL_DIG : FLT_DIG;
  if (!reads_back(round_to_digits(magnitude, count), wide ? dtype : TFCKPT_FLOAT32, magnitude))
    count = wide ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
  return put_decimal(out, round_to_digits(magnitude, count), count, "");
}

static char *put_shortest(char *out, double magnitude, tfckpt_dtype dtype) {
  /* A whole number is no longer for being exact: float16's largest is 65504.0, not 65500.0. */
  decimal number = magnitude < 1e16 && magnitude == (double)(int64_t)magnitude
                       ? (decimal){(uint64_t)magnitude, 0}
                       : shortest(magnitude, tfckpt_dtype_size(dtype) > 1 ? dtype : TFCKPT_FLOAT32);
  return put_decimal(out, number, 16, ".0");
}

static char *put_float(char *out, double value, tfckpt_dtype dtype, tfckpt_notation notation) {
  *out = '-'; /* with no branch, since the signs of weights cannot be guessed */
  out += (signbit(value) != 0) & (notation != TFCKPT_SHORTEST || !isnan(value));
  if (!isfinite(value)) return stpcpy(out, isnan(value) ? "nan" : "inf");
  if (notation == TFCKPT_SIX_DIGITS)
    return put_decimal(out, round_to_digits(fabs(value), 6), 6, "");
  return notation == TFCKPT_TENSORFLOW ? put_as_tensorflow(out, fabs(value), dtype)
                                       : put_shortest(out, fabs(value), dtype);
}

char *tfckpt_number_text(tfckpt_dtype dtype, const void *element, tfckpt_notation notation,
                         char *out) {
  if (dtype == TFCKPT_FLOAT32) {
    float value;
    memcpy(&value, element, sizeof value);
    return put_float(out, value, dtype, notation);
  }
  tfckpt_kind kind = tfckpt_dtype_describe(dtype)->kind;
  if (kind == TFCKPT_KIND_FLOAT || kind == TFCKPT_KIND_COMPLEX) {
    double parts[2];
    tfckpt_widen(dtype, element, 1, parts);
    out = put_float(out, parts[0], tfckpt_dtype_part(dtype), notation);
    if (kind == TFCKPT_KIND_FLOAT) return out;
    if (!signbit(parts[1]) || isnan(parts[1])) *out++ = '+';
    return stpcpy(put_float(out, parts[1], tfckpt_dtype_part(dtype), TFCKPT_SHORTEST), "j");
  }
  int64_t value;
  tfckpt_widen_integers(dtype, element, 1, &value);
  if (kind == TFCKPT_KIND_BOOL && notation == TFCKPT_SHORTEST)
    return stpcpy(out, value ? "true" : "false");
  return kind == TFCKPT_KIND_SIGNED ? put_signed(out, value) : put_unsigned(out, (uint64_t)value);
}
