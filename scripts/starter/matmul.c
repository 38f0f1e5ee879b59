// A matrix product in 16-bit integers, for the frozen weights. With AVX2 it is about twice as
// fast as in floats. Each row is scaled to a Euclidean norm of LIMIT, so no element
// overflows 16 bits and, by Cauchy-Schwarz, no partial sum overflows 32.
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

#define LIMIT 32000.0f
enum { TILE_ROWS = 5, TILE_COLUMNS = 16 };

// x: [rows, depth] -> q: [rows, depth] and scales: [rows], with x ~ q * scale.
void quantize(int16_t *q, float *scales, const float *x, long rows, long depth) {
  for (long row = 0; row < rows; row++, x += depth, q += depth) {
    float squares = 1e-36f;
#pragma omp simd reduction(+ : squares)
    for (long k = 0; k < depth; k++) squares += x[k] * x[k];
    scales[row] = sqrtf(squares) / LIMIT;
    float inverse = 1.0f / scales[row];
    for (long k = 0; k < depth; k++) q[k] = (int16_t)(int32_t)rintf(x[k] * inverse);
  }
}

// In assembly to keep each sum next to its product: GCC 12's own order is half as fast on Zen 3.
static inline __m256i accumulate(__m256i sum, __m256i a, __m256i b) {
  __m256i product;
  __asm__ volatile("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0"
                   : "+x"(sum), "=&x"(product)
                   : "x"(a), "x"(b));
  return sum;
}

// out: [rows, columns] = x w^T. x: [rows rounded up to TILE_ROWS, depth].
// w: [columns / TILE_COLUMNS, depth / 2, TILE_COLUMNS, 2].
void multiply(float *out, const int16_t *x, const float *x_scales, const int16_t *w,
              const float *w_scales, long rows, long columns, long depth) {
  for (long column = 0; column < columns; column += TILE_COLUMNS) {
    const __m256i *panel = (const __m256i *)(w + column * depth);
    for (long row = 0; row < rows; row += TILE_ROWS) {
      __m256i sums[TILE_ROWS][2] = {0};
      for (long k = 0; k < depth; k += 2) {
        __m256i left = _mm256_loadu_si256(panel + k), right = _mm256_loadu_si256(panel + k + 1);
#pragma GCC unroll 5
        for (int r = 0; r < TILE_ROWS; r++) {
          __m256i pair = (__m256i)_mm256_broadcast_ss((const float *)(x + (row + r) * depth + k));
          sums[r][0] = accumulate(sums[r][0], pair, left);
          sums[r][1] = accumulate(sums[r][1], pair, right);
        }
      }
#pragma GCC unroll 5
      for (int r = 0; r < TILE_ROWS; r++) {
        for (int half = 0; half < 2 && row + r < rows; half++) {
          __m256 scale = _mm256_loadu_ps(w_scales + column + 8 * half) * x_scales[row + r];
          _mm256_storeu_ps(out + (row + r) * columns + column + 8 * half,
                           _mm256_cvtepi32_ps(sums[r][half]) * scale);
        }
      }
    }
  }
}
