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

#define FOUR(s, i) "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3])
#define SIXTEEN(s, i) FOUR(s, i), FOUR(s, i + 4), FOUR(s, i + 8), FOUR(s, i + 12)
#define MULTIPLY(type)                                                                                      \
  asm volatile(                                                                                             \
      "{.reg .pred p; setp.ne.b32 p, %69, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32" type type " {"    \
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "                              \
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "                    \
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "                    \
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "                   \
      "{%64, %65, %66, %67}, %68, p, 1, 1, 0;}"                                                             \
      : SIXTEEN(sums, 0), SIXTEEN(sums, 16), SIXTEEN(sums, 32), SIXTEEN(sums, 48)                           \
      : "r"(operand[0]), "r"(operand[1]), "r"(operand[2]), "r"(operand[3]), "l"(descriptor), "r"(int(accumulate)))

// 64 x 16 in registers times 16 x 128 in shared memory. TileLang's own would put a proxy fence before each.
template <typename Element>
static __device__ __forceinline__ void multiply_step(
    float* sums, const unsigned* operand, const Element* panel, int step, bool accumulate) {
  // The descriptor counts in 16 bytes: rows of 128 bytes with the 128-byte swizzle, 1024 bytes to each eight.
  const unsigned start = (shared_address(panel) >> 4) + 2 * step + (1u << 16);
  const unsigned long long descriptor = (1ull << 62) | (64ull << 32) | start;
  if constexpr (std::is_same_v<Element, half_t>) {
    MULTIPLY(".f16");
  } else {
    MULTIPLY(".bf16");
  }
}

#undef FOUR
#undef SIXTEEN
#undef MULTIPLY
