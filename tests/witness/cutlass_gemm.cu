// CUTLASS's stock warp-specialised TF32 GEMM, D = A * B' + C, as its collective builders make it.
//
// With A_IS_K_MAJOR both operands reach wgmma from shared memory; without, A comes from registers.
// The CLUSTER_M blocks of a cluster multicast B to each other.

#include <type_traits>

#include <cutlass/device_kernel.h>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "describe.cuh"

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using Arch = cutlass::arch::Sm90;
using TensorCores = cutlass::arch::OpClassTensorOp;
using Tile = cute::Shape<cute::_128, cute::_64, cute::_32>;
using Cluster = cute::Shape<cute::Int<CLUSTER_M>, cute::_1, cute::_1>;
using LayoutA = std::conditional_t<A_IS_K_MAJOR, RowMajor, ColumnMajor>;
constexpr int kAlignment = 4;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Arch, TensorCores, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    float, RowMajor, kAlignment, float, RowMajor, kAlignment,
    cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Arch, TensorCores, float, LayoutA, kAlignment, float, ColumnMajor, kAlignment, float, Tile,
    Cluster, cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm =
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;

template __global__ void cutlass::device_kernel<Gemm>(CUTLASS_GRID_CONSTANT const Gemm::Params);

extern "C" Geometry geometry() { return {Gemm::MaxThreadsPerBlock, Gemm::SharedStorageSize}; }

// The kernel's one argument, for a persistent grid of CLUSTER_M x `clusters`.
extern "C" int pack(void* argument, const float* a, const float* b, const float* c, float* d, int m,
                    int n, int k, int clusters) {
  Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm, {m, n, k, 1}};
  arguments.mainloop.ptr_A = a;
  arguments.mainloop.ptr_B = b;
  cute::get<A_IS_K_MAJOR ? 0 : 1>(arguments.mainloop.dA) = A_IS_K_MAJOR ? k : m;
  cute::get<0>(arguments.mainloop.dB) = k;
  arguments.epilogue.thread.alpha = 1;
  arguments.epilogue.thread.beta = 1;
  arguments.epilogue.ptr_C = c;
  arguments.epilogue.ptr_D = d;
  cute::get<0>(arguments.epilogue.dC) = n;
  cute::get<0>(arguments.epilogue.dD) = n;
  arguments.hw_info.sm_count = CLUSTER_M * clusters;
  arguments.scheduler.raster_order = decltype(arguments.scheduler.raster_order)::AlongN;
  return copy_out(argument, Gemm::to_underlying_arguments(arguments, nullptr));
}
