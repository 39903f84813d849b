// A convolution's operands, moved and multiplied with CuTe's atoms: a TMA box whose sides are no
// powers of two, rounded to TF32 and read from before the image; weights by a plain bulk copy; A
// loaded into registers by ordinary loads; the result out by a plain bulk copy.
//
// One block computes 64 pixels of a row of a 3 x 3 convolution with padding 1, from 32 channels to
// COLUMNS. The weights are [tap][channel out][channel in], and the result is [row][pixel][channel].

#include <cutlass/arch/barrier.h>
#include <cutlass/numeric_conversion.h>
#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED  // every N that is a multiple of 8

#include <cute/tensor.hpp>

#include "describe.cuh"

using namespace cute;

constexpr int kPixels = 64, kColumns = COLUMNS, kChannels = 32, kTaps = 9;
constexpr int kLeft = 4;  // a box starts on a multiple of 16 bytes

using BoxLayout = Layout<Shape<Int<kPixels + 2 * kLeft>, _3, Int<kChannels>, _1>>;
using WeightLayout = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<tfloat32_t>{},
                                            Shape<Int<kColumns>, Int<kChannels>, Int<kTaps>>{}));
using Mma = decltype(make_tiled_mma(
    GMMA::rs_op_selector<tfloat32_t, tfloat32_t, float, Shape<_64, Int<kColumns>, _8>>()));

auto make_box_load(const float* image, int width, int height, int images) {
  const auto layout = make_layout(make_shape(width, height, kChannels, images));
  return make_tma_copy<tfloat32_t>(SM90_TMA_LOAD{}, make_tensor(make_gmem_ptr(image), layout),
                                   BoxLayout{}, shape(BoxLayout{}), _1{});
}

struct Arguments {
  decltype(make_box_load(nullptr, 0, 0, 0)) box_load;
  const float* weights;
  float* result;
};

struct Storage {
  alignas(1024) tfloat32_t weights[cosize(WeightLayout{})];
  alignas(128) float raw_weights[cosize(WeightLayout{})];
  alignas(128) float box[cosize(BoxLayout{})];
  alignas(128) float result[kPixels * kColumns];
  cutlass::arch::ClusterTransactionBarrier::ValueType landed;
};

extern "C" __global__ void __launch_bounds__(128) halo(const __grid_constant__ Arguments args) {
  using Barrier = cutlass::arch::ClusterTransactionBarrier;
  extern __shared__ __align__(1024) char shared[];
  Storage& storage = *reinterpret_cast<Storage*>(shared);
  const int row = blockIdx.x, image = blockIdx.y;

  if (threadIdx.x == 0) {
    Barrier::init(&storage.landed, 1);
    cutlass::arch::fence_barrier_init();
    Barrier::arrive_and_expect_tx(&storage.landed, sizeof storage.box + sizeof storage.raw_weights);
    SM90_TMA_LOAD::copy(args.box_load.get_tma_descriptor(), &storage.landed,
                        uint64_t(TMA::CacheHintSm90::EVICT_NORMAL), storage.box, -kLeft, row - 1, 0,
                        image);
    SM90_BULK_COPY_G2S::copy(args.weights, &storage.landed, storage.raw_weights,
                             sizeof storage.raw_weights);
  }
  __syncthreads();
  Barrier::wait(&storage.landed, 0);

  Tensor weights = make_tensor(make_smem_ptr(storage.weights), WeightLayout{});
  for (int i = threadIdx.x; i < size(weights); i += blockDim.x) {
    weights(i / kChannels % kColumns, i % kChannels, i / (kChannels * kColumns)) =
        cutlass::NumericConverter<tfloat32_t, float>::convert(storage.raw_weights[i]);
  }
  cutlass::arch::fence_view_async_shared();
  __syncthreads();

  Mma product;
  auto thread = product.get_slice(threadIdx.x);
  Tensor b = thread.make_fragment_B(thread.partition_B(weights));
  Tensor acc = partition_fragment_C(product, Shape<Int<kPixels>, Int<kColumns>>{});
  clear(acc);
#pragma unroll 1
  for (int tap = 0; tap < kTaps; ++tap) {
    const float* first = storage.box + BoxLayout{}(kLeft - 1 + tap % 3, tap / 3, 0, 0);
    Tensor pixels = make_tensor(make_smem_ptr(reinterpret_cast<const tfloat32_t*>(first)),
                                Shape<Int<kPixels>, Int<kChannels>>{},
                                make_stride(_1{}, stride<2>(BoxLayout{})));
    Tensor a = thread.partition_fragment_A(pixels);
    copy(thread.partition_A(pixels), a);
    warpgroup_fence_operand(acc);
    warpgroup_arrive();
    gemm(product, a, b(_, _, _, tap), acc);
    warpgroup_commit_batch();
    warpgroup_wait<0>();
    warpgroup_fence_operand(acc);
  }

  Tensor result = make_tensor(make_smem_ptr(storage.result), Shape<Int<kPixels>, Int<kColumns>>{},
                              LayoutRight{});
  copy(acc, thread.partition_C(result));
  tma_store_fence();
  __syncthreads();
  if (threadIdx.x == 0) {
    SM90_BULK_COPY_S2G::copy(storage.result,
                             args.result + (image * gridDim.x + row) * kPixels * kColumns,
                             sizeof storage.result);
    tma_store_arrive();
    tma_store_wait<0>();
  }
}

extern "C" Geometry geometry() { return {128, sizeof(Storage)}; }

extern "C" int pack(void* argument, const float* image, const float* weights, float* result,
                    int width, int height, int images) {
  return copy_out(argument,
                  Arguments{make_box_load(image, width, height, images), weights, result});
}
