/* The checksum's vector paths, and the choice among them. Each adds whole blocks as 32-bit words
 * in 64-bit lanes, which cannot overflow below 32 GiB, and leaves the rest to the portable path. */
#include "wire/checksum.h"

#if defined(__x86_64__)
#define HAS_AVX2_PATH
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__ARM_NEON)
#define HAS_NEON_PATH
#include <arm_neon.h>
#endif

enum { BLOCK = 64, SHORTEST_WORTH_IT = 2 * BLOCK };

#if defined(HAS_AVX2_PATH) || defined(HAS_NEON_PATH)
static uint64_t narrowed(uint64_t lane) { return (lane & UINT32_MAX) + (lane >> 32); }
#endif

#ifdef HAS_AVX2_PATH
/* Not __builtin_cpu_supports, which needs a runtime library that some toolchains leave unset. */
static int can_use_avx2(void) {
    enum { SSE_AND_AVX_STATE = 6 };
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_AVX)) return 0;
    /* The kernel must also save the wide registers when it switches threads. */
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & SSE_AND_AVX_STATE) != SSE_AND_AVX_STATE) return 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

/* Lanes are added whole and may wrap. Their high words are also added apart, and taking those
 * back out leaves the sum of the low words, which saves masking each one. */
__attribute__((target("avx2"))) static uint64_t add_avx2(const uint8_t *data, size_t blocks) {
    __m256i whole = _mm256_setzero_si256(), high = whole;
    for (; blocks; blocks--, data += BLOCK) {
        __m256i first = _mm256_loadu_si256((const void *)data);
        __m256i second = _mm256_loadu_si256((const void *)(data + BLOCK / 2));
        whole = _mm256_add_epi64(whole, _mm256_add_epi64(first, second));
        high = _mm256_add_epi64(
            high, _mm256_add_epi64(_mm256_srli_epi64(first, 32), _mm256_srli_epi64(second, 32)));
    }
    __m256i low = _mm256_sub_epi64(whole, _mm256_slli_epi64(high, 32));
    uint64_t lanes[4];
    _mm256_storeu_si256((void *)lanes, _mm256_add_epi64(low, high));
    return narrowed(lanes[0] + lanes[1]) + narrowed(lanes[2] + lanes[3]);
}
#endif

#ifdef HAS_NEON_PATH
static uint64x2_t add_pairs(uint64x2_t lanes, const uint8_t *data) {
    return vpadalq_u32(lanes, vreinterpretq_u32_u8(vld1q_u8(data)));
}

static uint64_t add_neon(const uint8_t *data, size_t blocks) {
    uint64x2_t a = vdupq_n_u64(0), b = a, c = a, d = a;
    for (; blocks; blocks--, data += BLOCK) {
        a = add_pairs(a, data);
        b = add_pairs(b, data + 16);
        c = add_pairs(c, data + 32);
        d = add_pairs(d, data + 48);
    }
    return narrowed(vaddvq_u64(vaddq_u64(a, b))) + narrowed(vaddvq_u64(vaddq_u64(c, d)));
}
#endif

rp_checksum_path rp_checksum_best_path(void) {
#if defined(HAS_AVX2_PATH)
    return can_use_avx2() ? RP_CHECKSUM_AVX2 : RP_CHECKSUM_PORTABLE;
#elif defined(HAS_NEON_PATH)
    return RP_CHECKSUM_NEON;
#else
    return RP_CHECKSUM_PORTABLE;
#endif
}

const char *rp_checksum_path_name(rp_checksum_path path) {
    return path == RP_CHECKSUM_AVX2 ? "avx2" : path == RP_CHECKSUM_NEON ? "neon" : "portable";
}

uint64_t rp_checksum_add_with(rp_checksum_path path, uint64_t sum, const uint8_t *data,
                              size_t length) {
    if (path == RP_CHECKSUM_PORTABLE || length < SHORTEST_WORTH_IT)
        return rp_checksum_add(sum, data, length);
    size_t blocks = 0;
#if defined(HAS_AVX2_PATH)
    if (path == RP_CHECKSUM_AVX2) sum += add_avx2(data, blocks = length / BLOCK);
#elif defined(HAS_NEON_PATH)
    if (path == RP_CHECKSUM_NEON) sum += add_neon(data, blocks = length / BLOCK);
#endif
    return rp_checksum_add(sum, data + blocks * BLOCK, length - blocks * BLOCK);
}
