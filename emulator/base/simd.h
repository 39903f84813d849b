// Compiles a function once for each x86 vector width, and picks the widest that the host has.
#pragma once

namespace kgen::emulator {

enum class SimdLevel { kBaseline, kAvx2, kAvx512 };

// KGEN_EMULATOR_SIMD=baseline or avx2 lowers it, so that one machine can test all three.
SimdLevel simd_level();

#if defined(__x86_64__)
#define KGEN_AVX2 gnu::target("avx2,fma,bmi,bmi2,popcnt"), gnu::flatten
#define KGEN_AVX512 \
  gnu::target("avx2,fma,bmi,bmi2,popcnt,avx512f,avx512vl,avx512bw,avx512dq"), gnu::flatten

template <auto kFunction>
struct Clones;

template <typename Result, typename... Args, Result (*kFunction)(Args...)>
struct Clones<kFunction> {
  [[KGEN_AVX2]] static Result avx2(Args... args) { return kFunction(args...); }
  [[KGEN_AVX512]] static Result avx512(Args... args) { return kFunction(args...); }
};
#endif

template <auto kFunction>
auto vectorized() {
#if defined(__x86_64__)
  if (simd_level() == SimdLevel::kAvx512) return &Clones<kFunction>::avx512;
  if (simd_level() == SimdLevel::kAvx2) return &Clones<kFunction>::avx2;
#endif
  return kFunction;
}

}  // namespace kgen::emulator
