// A matrix product in 8-bit integers, which with AVX2 is about twice as fast as one in 16 bits.
//
// Products are summed in 16 bits over a stretch of STRETCH values. Each operand is scaled so that
// no value passes its `peak` and no stretch has a Euclidean norm over NORM_PER_PEAK times that.
// With peaks of 127 and 63, Cauchy-Schwarz then keeps every such sum within 16 bits.
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

enum { STRETCH = 64, WORDS = STRETCH / 4, TILE_ROWS = 4, TILE_COLUMNS = 16 };
#define NORM_PER_PEAK 1.96f
#define LOAD(at) _mm256_loadu_si256((const __m256i *)(at))

static inline float scale_of(float largest, float squares, long peak) {
  float by_norm = sqrtf(squares) / NORM_PER_PEAK;
  return ((largest > by_norm ? largest : by_norm) + 1e-30f) / peak;
}

// x: [rows, depth] -> q: [rows, depth] and scales: [rows]. The depth is whole stretches.
void round_rows(int8_t *q, float *scales, const float *x, long rows, long depth, long peak) {
  for (long row = 0; row < rows; row++, x += depth, q += depth) {
    float largest = 0, most = 0;
    for (long first = 0; first < depth; first += STRETCH) {
      float squares = 0;
#pragma omp simd reduction(+ : squares) reduction(max : largest)
      for (long k = first; k < first + STRETCH; k++) {
        squares += x[k] * x[k];
        largest = fabsf(x[k]) > largest ? fabsf(x[k]) : largest;
      }
      most = squares > most ? squares : most;
    }
    scales[row] = scale_of(largest, most, peak);
    float inverse = 1.0f / scales[row];
    for (long k = 0; k < depth; k += 32) {
      __m256i v[4];
      for (int i = 0; i < 4; i++)
        v[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(x + k + 8 * i) * inverse);
      __m256i bytes =
          _mm256_packs_epi16(_mm256_packs_epi32(v[0], v[1]), _mm256_packs_epi32(v[2], v[3]));
      __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
      _mm256_storeu_si256((__m256i *)(q + k), _mm256_permutevar8x32_epi32(bytes, order));
    }
  }
}

// x: [depth, columns] -> q: [depth / 4, columns] and scales: [columns]. A word of q holds the
// levels of four consecutive rows, and must be zero before.
void round_columns(uint32_t *restrict q, float *restrict scales, const float *restrict x,
                   long depth, long columns, long peak) {
  float largest[columns], most[columns], squares[columns], inverse[columns];
  for (long c = 0; c < columns; c++) largest[c] = most[c] = squares[c] = 0;
  for (long k = 0; k < depth; k++) {
    float kept = k % STRETCH != 0;
    for (long c = 0; c < columns; c++) {
      float value = fabsf(x[k * columns + c]);
      squares[c] = squares[c] * kept + value * value;
      largest[c] = value > largest[c] ? value : largest[c];
      most[c] = squares[c] > most[c] ? squares[c] : most[c];
    }
  }
  for (long c = 0; c < columns; c++)
    inverse[c] = 1.0f / (scales[c] = scale_of(largest[c], most[c], peak));
  for (long k = 0; k < depth; k++) {
    for (long c = 0; c < columns; c += 8) {
      __m256 value = _mm256_loadu_ps(x + k * columns + c) * _mm256_loadu_ps(inverse + c);
      __m256i level = _mm256_cvtps_epi32(value) & _mm256_set1_epi32(0xff);
      uint32_t *at = q + k / 4 * columns + c;
      _mm256_storeu_si256((__m256i *)at, LOAD(at) | _mm256_slli_epi32(level, 8 * (k % 4)));
    }
  }
}

// words: [stretches · WORDS, columns] -> panels: [columns / TILE_COLUMNS, stretches, 1 + WORDS,
// TILE_COLUMNS]. The instruction takes its left operand unsigned, so 128 is added to that, and
// each stretch begins with the sums that cancel it.
void lay_out(__m256i_u *panels, const uint32_t *words, long stretches, long columns) {
  for (long column = 0; column < columns; column += TILE_COLUMNS) {
    for (long stretch = 0; stretch < stretches; stretch++, panels += 2 * (1 + WORDS)) {
      for (int half = 0; half < 2; half++) {
        __m256i sums = _mm256_setzero_si256();
        for (long k = 0; k < WORDS; k++) {
          __m256i w = LOAD(words + (stretch * WORDS + k) * columns + column + 8 * half);
          panels[2 * (1 + k) + half] = w;
          sums = _mm256_sub_epi16(sums, _mm256_maddubs_epi16(_mm256_set1_epi8(-128), w));
        }
        panels[half] = sums;
      }
    }
  }
}

// In assembly, so that the compiler keeps each sum in its register and next to its product.
static inline __m256i accumulate(__m256i sum, __m256i x, __m256i w) {
  __m256i product;
  __asm__ volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                   : "+x"(sum), "=&x"(product)
                   : "x"(x), "x"(w));
  return sum;
}

// out: [rows, columns] = x w + bias.
// x: [rows rounded up to TILE_ROWS, stretches · WORDS], unsigned.
void multiply(float *out, const float *x, const float *x_scales, const __m256i_u *w,
              const float *w_scales, const float *bias, long rows, long columns, long stretches) {
  long words = stretches * WORDS, panel_size = 2 * (1 + WORDS) * stretches;
  for (long column = 0; column < columns; column += TILE_COLUMNS, w += panel_size) {
    for (long row = 0; row < rows; row += TILE_ROWS) {
      __m256i totals[TILE_ROWS][2] = {0};
      const __m256i_u *panel = w;
      for (long first = 0; first < words; first += WORDS) {
        __m256i sums[TILE_ROWS][2];
        for (int r = 0; r < TILE_ROWS; r++) sums[r][0] = panel[0], sums[r][1] = panel[1];
        panel += 2;
#pragma GCC unroll 2
        for (long k = first; k < first + WORDS; k++, panel += 2) {
#pragma GCC unroll 4
          for (int r = 0; r < TILE_ROWS; r++) {
            __m256i word = (__m256i)_mm256_broadcast_ss(x + (row + r) * words + k);
            sums[r][0] = accumulate(sums[r][0], word, panel[0]);
            sums[r][1] = accumulate(sums[r][1], word, panel[1]);
          }
        }
#pragma GCC unroll 8
        for (int i = 0; i < 2 * TILE_ROWS; i++) {
          __m256i widened = _mm256_madd_epi16(sums[i / 2][i % 2], _mm256_set1_epi16(1));
          totals[i / 2][i % 2] = _mm256_add_epi32(totals[i / 2][i % 2], widened);
        }
      }
      for (int i = 0; i < 2 * TILE_ROWS && row + i / 2 < rows; i++) {
        long at = column + 8 * (i % 2);
        __m256 scale = _mm256_loadu_ps(w_scales + at) * x_scales[row + i / 2];
        __m256 product = _mm256_cvtepi32_ps(totals[i / 2][i % 2]) * scale;
        _mm256_storeu_ps(out + (row + i / 2) * columns + at, product + _mm256_loadu_ps(bias + at));
      }
    }
  }
}
