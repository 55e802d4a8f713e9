static __device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Loads are "relaxed" only because ptxas then keeps their order. It moves a plain load down to its first use,
// which puts one memory latency behind another.
static __device__ __forceinline__ void load_vector(void* to, const void* from) {
  uint4& words = *static_cast<uint4*>(to);
  asm volatile("ld.global.relaxed.cta.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(from));
}

static __device__ __forceinline__ void stream_vector(void* to, const void* from) {
  uint4& words = *static_cast<uint4*>(to);
  asm volatile("ld.global.relaxed.cta.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(from));
}

static __device__ __forceinline__ void load_one_of(
    float* to, const float* a, const float* b, const float* c, const float* d, int which, long long offset) {
  const float* from = which == 0 ? a : which == 1 ? b : which == 2 ? c : d;
  asm volatile("ld.global.relaxed.cta.f32 %0, [%1];" : "=f"(*to) : "l"(from + offset));
}

static __device__ __forceinline__ void store_vector(void* to, const void* from) {
  const uint4& words = *static_cast<const uint4*>(from);
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(to), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w));
}

static __device__ __forceinline__ void copy_vector_async(void* to_shared, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :
               : "r"(shared_address(to_shared)), "l"(from)
               : "memory");
}

static __device__ __forceinline__ unsigned pack_bf16(float low, float high) {
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

static __device__ __forceinline__ float unpack_fp16(unsigned word, int half) {
  float low, high;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}" : "=f"(low), "=f"(high) : "r"(word));
  return half ? high : low;
}
