// Follows vectors.cuh.

// A predicate, not a branch, in which the compiler would work out each address anew. "Relaxed" keeps a load where it
// is written, far ahead of its use: see vectors.cuh.
#define LOAD_IF(flag, operands) \
  "{ .reg .pred p; setp.ne.b32 p, " flag ", 0; @p ld.global.relaxed.cta.L2::128B" operands "; }"

// With the constant `offset` apart, many loads share one address register.
template <int count, typename Element>
static __device__ __forceinline__ void load_words_if(
    void* to, const Element* start, long long offset, int exists, unsigned filler) {
  unsigned* words = static_cast<unsigned*>(to);
  const uint4* from = reinterpret_cast<const uint4*>(start + offset);
#pragma unroll
  for (int i = 0; i < count; ++i) words[i] = filler;
  if constexpr (count == 1) {
    asm volatile(LOAD_IF("%2", ".u32 %0, [%1]") : "+r"(words[0]) : "l"(from), "r"(exists));
  } else if constexpr (count == 2) {
    asm volatile(LOAD_IF("%3", ".v2.u32 {%0, %1}, [%2]") : "+r"(words[0]), "+r"(words[1]) : "l"(from), "r"(exists));
  } else {
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      asm volatile(LOAD_IF("%5", ".v4.u32 {%0, %1, %2, %3}, [%4]")
                   : "+r"(words[i]), "+r"(words[i + 1]), "+r"(words[i + 2]), "+r"(words[i + 3])
                   : "l"(from + i / 4), "r"(exists));
    }
  }
}

#define STORE_IF(operands) "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p st.global" operands "; }"

template <int count, typename Element>
static __device__ __forceinline__ void store_words_if(Element* start, long long offset, int exists, const void* from) {
  const unsigned* words = static_cast<const unsigned*>(from);
  if constexpr (count == 2) {
    asm volatile(STORE_IF(".v2.u32 [%0], {%2, %3}") : : "l"(start + offset), "r"(exists), "r"(words[0]), "r"(words[1]));
  } else {
    asm volatile(STORE_IF(".v4.u32 [%0], {%2, %3, %4, %5}")
                 :
                 : "l"(start + offset), "r"(exists), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
  }
}

template <typename Element>
static __device__ __forceinline__ void copy_vector_async_if(void* to, const Element* start, long long offset, int exists) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }"
               :
               : "r"(shared_address(to)), "l"(start + offset), "r"(exists)
               : "memory");
}

template <int count>
static __device__ __forceinline__ void read_shared_words(void* to, const void* from) {
  if constexpr (count == 2) {
    *static_cast<uint2*>(to) = *static_cast<const uint2*>(from);
  } else {
#pragma unroll
    for (int i = 0; i < count / 4; ++i) static_cast<uint4*>(to)[i] = static_cast<const uint4*>(from)[i];
  }
}

static __device__ __forceinline__ int reread_thread() {
  int thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

template <int threads>
static __device__ __forceinline__ void meet() {
  asm volatile("barrier.sync 1, %0;" : : "n"(threads) : "memory");
}

static __device__ __forceinline__ void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}
