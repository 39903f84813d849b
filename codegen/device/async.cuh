// Shared-memory barriers and the asynchronous copies that complete on them. Addresses are in the
// shared window.

// A wait of 20 s is a protocol bug. Trapping frees the GPU, where a hang would not. The timer runs
// on while a debugger or another process has the GPU, so a wait counts only the ticks that it sees:
// a pause of any length is one.
constexpr unsigned kTickBits = 26;  // 67 ms
constexpr unsigned kWaitLimitTicks = 300;

struct Barrier {
  unsigned address;

  __device__ void init(unsigned arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  __device__ void arrive(bool enabled = true) const {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(
            address),
        "r"(+enabled)
        : "memory");
  }

  // Until the phase of this parity is over. The loop is one asm statement because ptxas serialises
  // `wgmma`s around control flow that it cannot prove uniform.
  __device__ void wait(unsigned parity) const {
#if __CUDA_ARCH__ >= 900
#define KGEN_POLL "mbarrier.try_wait.parity.shared.b64 over, [%0], %1;\n"
#else
#define KGEN_POLL "mbarrier.test_wait.parity.shared.b64 over, [%0], %1;\n"
#endif
    asm volatile("{ .reg .pred over, ticked, early; .reg .u32 ticks, before, now;\n" KGEN_POLL
                 "@over bra done;\n"
                 "mov.u32 ticks, 0;\n"
                 "mov.u32 before, 0;\n"
                 "again:\n" KGEN_POLL
                 "@over bra done;\n"
                 "mov.u32 now, %%globaltimer_lo;\n"
                 "shr.u32 now, now, %2;\n"
                 "setp.ne.u32 ticked, now, before;\n"
                 "@ticked add.u32 ticks, ticks, 1;\n"
                 "mov.u32 before, now;\n"
                 "setp.lt.u32 early, ticks, %3;\n"
                 "@early bra again;\n"
                 "trap;\n"
                 "done: }" ::"r"(address),
                 "r"(parity), "n"(kTickBits), "n"(kWaitLimitTicks)
                 : "memory");
#undef KGEN_POLL
  }

  // Arrives once this thread's earlier `cp.async`s have landed.
  __device__ void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address) : "memory");
  }

  // At the same place in a block of the cluster.
  __device__ void arrive_in(unsigned block, bool enabled) const {
    asm volatile(
        "{ .reg .pred p; .reg .u32 there; setp.ne.u32 p, %2, 0;\n"
        "@p mapa.shared::cluster.u32 there, %0, %1;\n"
        "@p mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(address),
        "r"(block), "r"(+enabled)
        : "memory");
  }

  // Arrives, and keeps the phase open until bulk copies of this many bytes have landed.
  __device__ void arrive_expecting(unsigned bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
};

// Reads the first `bytes`, and writes zeros for the rest.
template <int kBytes>
__device__ __forceinline__ void copy_async(unsigned to, const void* from, unsigned bytes = kBytes) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(bytes),
                 "n"(kBytes)
                 : "memory");
  }
}

__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// The rest needs sm_90.

struct alignas(64) TensorMap {
  unsigned char opaque[128];
};

// Orders ordinary accesses to shared memory, barrier set-up too, before those of the copy engine.
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void copy_bulk(unsigned to, const float* from, unsigned bytes,
                                          Barrier landed) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(landed.address)
      : "memory");
}

// To the same place in each of the cluster's kBlocks, where it completes on that block's barrier.
template <unsigned kBlocks>
__device__ __forceinline__ void multicast_bulk(unsigned to, const float* from, unsigned bytes,
                                               Barrier landed) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(landed.address),
      "h"(static_cast<unsigned short>((1 << kBlocks) - 1))
      : "memory");
}

// Like `__syncthreads`, for all of a cluster's threads. Its other blocks may then use the barriers
// that were set up before.
__device__ __forceinline__ void sync_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive;" ::: "memory");
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

// A box of the tensor, from `at`, innermost axis first. What lies outside the tensor is zero.
__device__ __forceinline__ void copy_box(unsigned to, const TensorMap& map, const int (&at)[5],
                                         Barrier landed) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
      "l"(&map), "r"(landed.address), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

// The pixels that one tap of consecutive windows meets. The first window starts at `at`, which is
// channel, width, height, depth and image, and `tap` is the distance from there.
template <int kSpatialRank>
__device__ __forceinline__ void copy_windows(unsigned to, const TensorMap& map, const int (&at)[5],
                                             const unsigned short (&tap)[3], Barrier landed) {
#define KGEN_COPY(rank, coordinates, offsets)                                                     \
  asm volatile(                                                                                   \
      "cp.async.bulk.tensor." rank                                                                \
      ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates      \
      "}], [%2], {" offsets "};" ::"r"(to),                                                       \
      "l"(&map), "r"(landed.address), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), \
      "h"(tap[0]), "h"(tap[1]), "h"(tap[2])                                                       \
      : "memory")
  if constexpr (kSpatialRank == 1) KGEN_COPY("3d", "%3, %4, %7", "%8");
  if constexpr (kSpatialRank == 2) KGEN_COPY("4d", "%3, %4, %5, %7", "%8, %9");
  if constexpr (kSpatialRank == 3) KGEN_COPY("5d", "%3, %4, %5, %6, %7", "%8, %9, %10");
#undef KGEN_COPY
}
