// CUTLASS's stock 16-bit convolution, channels last, with RANK spatial axes. It loads its input by
// im2col TMA, and stores its result that way too. A cluster of CLUSTER_SIDE x CLUSTER_SIDE blocks
// multicasts both operands.

#include <tuple>
#include <type_traits>

#include <cutlass/device_kernel.h>
#include <cutlass/kernel_hardware_info.h>
#include <cute/tensor.hpp>
#include <cutlass/conv/collective/collective_builder.hpp>
#include <cutlass/conv/convnd_problem_shape.hpp>
#include <cutlass/conv/kernel/conv_universal.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "describe.cuh"

namespace conv = cutlass::conv;
namespace layout = cutlass::layout;
using Arch = cutlass::arch::Sm90;
using TensorCores = cutlass::arch::OpClassTensorOp;
using Element = std::conditional_t<RANK == 2, cutlass::half_t, cutlass::bfloat16_t>;
using Layout =
    std::tuple_element_t<RANK - 1,
                         std::tuple<layout::TensorNWC, layout::TensorNHWC, layout::TensorNDHWC>>;
// The channels of a step, and so the swizzle, are 32 bytes at rank 1, 128 at 2 and 64 at 3.
constexpr int kStepChannels = RANK == 1 ? 16 : RANK == 2 ? 64 : 32;
using Tile = cute::Shape<cute::_64, cute::_64, cute::Shape<cute::Int<kStepChannels>>>;
using Cluster = cute::Shape<cute::Int<CLUSTER_SIDE>, cute::Int<CLUSTER_SIDE>, cute::_1>;
using Problem = conv::ConvProblemShape<conv::Operator::kFprop, RANK>;
constexpr int kAlignment = 8;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Arch, TensorCores, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    void, Layout, kAlignment, Element, Layout, kAlignment,
    cutlass::epilogue::TmaWarpSpecialized>::CollectiveOp;
using Mainloop =
    conv::collective::CollectiveBuilder<Arch, TensorCores, conv::Operator::kFprop, Element, Layout,
                                        kAlignment, Element, Layout, kAlignment, float, Tile,
                                        Cluster, conv::collective::StageCount<4>,
                                        conv::collective::KernelScheduleAuto>::CollectiveOp;
using Convolution = conv::kernel::ConvUniversal<Problem, Mainloop, Epilogue>;

template __global__ void cutlass::device_kernel<Convolution>(
    CUTLASS_GRID_CONSTANT const Convolution::Params);

extern "C" Geometry geometry() {
  return {Convolution::MaxThreadsPerBlock, Convolution::SharedStorageSize};
}

// `sizes` are the shapes of `x` and `weights`, then the paddings, the strides and the dilations.
extern "C" int pack(void* argument, const Element* x, const Element* weights, Element* y,
                    const int* sizes) {
  Problem::TensorExtent x_shape, weights_shape;
  Problem::SpatialExtent padding, stride, dilation;
  for (auto* shape : {&x_shape, &weights_shape}) {
    for (int& size : *shape) size = *sizes++;
  }
  for (auto* setting : {&padding, &stride, &dilation}) {
    for (int& size : *setting) size = *sizes++;
  }
  const Problem problem(conv::Mode::kCrossCorrelation, x_shape, weights_shape, padding, padding,
                        stride, dilation, 1);

  Convolution::Arguments arguments(problem, {x, weights}, {});
  arguments.epilogue.ptr_D = y;
  cute::for_each(cute::make_seq<RANK + 1>{}, [&](auto axis) {
    cute::get<0, axis>(arguments.epilogue.dD) = problem.stride_C[RANK - axis];
  });
  return copy_out(argument, Convolution::to_underlying_arguments(arguments, nullptr));
}
