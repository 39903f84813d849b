// A loop of register-A products with two alternating fragments. With WAIT_DEPTH = 1 a fragment is
// free when it is loaded again; a deeper wait, or none, leaves its product in flight.

struct Fragment {
  unsigned word[4];
};

__device__ __forceinline__ void step(float (&acc)[8], Fragment& a, const volatile unsigned* source,
                                     unsigned long long b_descriptor) {
  for (int i = 0; i < 4; ++i) a.word[i] = source[128 * i];
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n16k8.f32.tf32.tf32 "
      "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, 1, 1, 1;"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3]), "+f"(acc[4]), "+f"(acc[5]),
        "+f"(acc[6]), "+f"(acc[7])
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(b_descriptor));
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#ifdef WAIT_DEPTH
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(WAIT_DEPTH) : "memory");
#endif
}

extern "C" __global__ void __launch_bounds__(128)
    register_a(float* result, unsigned long long b_descriptor, int steps) {
  extern __shared__ unsigned source[];
  float acc[8];
  for (int i = 0; i < 8; ++i) acc[i] = result[128 * i + threadIdx.x];
  Fragment even, odd;
#pragma unroll 1
  for (int i = 0; i < steps; i += 2) {
    step(acc, even, source + 512 * i + threadIdx.x, b_descriptor);
    step(acc, odd, source + 512 * (i + 1) + threadIdx.x, b_descriptor);
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  for (int i = 0; i < 8; ++i) {
    asm volatile("" : "+f"(acc[i])::"memory");
    result[128 * i + threadIdx.x] = acc[i];
  }
}

extern "C" __global__ void local_array(float* values, int index) {
  float array[64];
  for (int i = 0; i < 64; ++i) array[i] = values[i];
  values[0] = array[index] / values[1];  // the division calls a subroutine
}
