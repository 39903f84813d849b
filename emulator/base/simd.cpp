#include "emulator/base/simd.h"

#include <cstdlib>
#include <string_view>

namespace kgen::emulator {
namespace {

SimdLevel detect_simd_level() {
#if defined(__x86_64__)
  const char* variable = std::getenv("KGEN_EMULATOR_SIMD");
  const std::string_view limit = variable ? variable : "";
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq");
  if (avx2 && limit != "baseline") {
    return avx512 && limit != "avx2" ? SimdLevel::kAvx512 : SimdLevel::kAvx2;
  }
#endif
  return SimdLevel::kBaseline;
}

}  // namespace

SimdLevel simd_level() {
  static const SimdLevel level = detect_simd_level();
  return level;
}

}  // namespace kgen::emulator
