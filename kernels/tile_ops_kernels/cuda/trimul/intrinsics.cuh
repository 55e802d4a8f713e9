#include <tl_templates/cuda/instruction/wgmma.h>

static __device__ __forceinline__ unsigned pack_fp16(float low, float high) {
  unsigned word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

static __device__ __forceinline__ float approximate_tanh(float value) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(value));
  return value;
}

static __device__ __forceinline__ void load_matrices(unsigned* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

static __device__ __forceinline__ void load_transposed(unsigned* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.x4.trans.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

static __device__ __forceinline__ void store_matrices(void* row, const unsigned* words) {
  asm volatile("stmatrix.sync.aligned.x4.m8n8.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

static __device__ __forceinline__ void store_transposed(void* row, const unsigned* words) {
  asm volatile("stmatrix.sync.aligned.x4.trans.m8n8.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

static __device__ __forceinline__ void copy_bulk(void* to, const void* from, unsigned bytes, void* barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :
               : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier))
               : "memory");
}

static __device__ __forceinline__ void prefetch_bulk(const void* from, unsigned bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(from), "r"(bytes));
}

template <typename Element>
constexpr tl::DataType kOperandType = std::is_same_v<Element, half_t> ? tl::DataType::kFloat16 : tl::DataType::kBFloat16;

// Names 16 inputs of a shared matrix, which has rows of 128 swizzled bytes. They are 16 columns of it, or, if it is
// transposed, 16 of its rows; then the next 64 outputs lie `apart` bytes further on.
template <bool transposed, int apart>
static __device__ __forceinline__ unsigned long long describe(const void* matrix, int step) {
  // All fields count in 16 bytes, and eight rows take 1024. The high bits of an address name a block of the cluster,
  // and would spill into the field of `apart`, which only a transposed matrix uses.
  const unsigned start = shared_address(matrix) >> 4;
  const unsigned low = transposed ? start % (1 << 14) + 128 * step + (apart >> 4 << 16) : start + 2 * step + (1 << 16);
  return (1ull << 62) | (64ull << 32) | low;
}

// 64 x 16 in registers times 16 x 128 in shared memory. TileLang's own call would put a proxy fence before each.
template <bool transposed, typename Element>
static __device__ __forceinline__ void multiply_step(
    float* sums, const unsigned* operand, const Element* panel, int step, bool accumulate) {
  constexpr tl::DataType type = kOperandType<Element>;
  tl::wgmma_rs<type, type, tl::DataType::kFloat32, 64, 128, 16, false, transposed>(
      operand, describe<transposed, 128 * 128>(panel, step), reinterpret_cast<unsigned*>(sums), accumulate);
}

// 64 x 16 times 16 x 256, both in shared squares of 64 x 64.
template <bool transposed, typename Element>
static __device__ __forceinline__ void multiply_squares(
    float* sums, const Element* left, const Element* right, int step, bool accumulate) {
  constexpr tl::DataType type = kOperandType<Element>;
  tl::wgmma_ss<type, type, tl::DataType::kFloat32, 64, 256, 16, transposed, transposed>(
      describe<transposed, 64 * 128>(left, step), describe<transposed, 64 * 128>(right, step),
      reinterpret_cast<unsigned*>(sums), accumulate);
}
