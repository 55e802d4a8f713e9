// Follows vectors.cuh.
static __device__ __forceinline__ unsigned address_in_block(const void* pointer, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(rank));
  return address;
}

static __device__ __forceinline__ void open_mailbox(void* mailbox) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;"
               :
               : "r"(shared_address(mailbox))
               : "memory");
}

static __device__ __forceinline__ void send_float(void* mailbox, void* slot, int rank, float value) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];"
               :
               : "r"(address_in_block(slot, rank)), "f"(value), "r"(address_in_block(mailbox, rank))
               : "memory");
}

static __device__ __forceinline__ void expect_floats(void* mailbox, int count) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(shared_address(mailbox)), "r"(4 * count)
               : "memory");
}

static __device__ __forceinline__ void await_delivery(void* mailbox, int parity) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
               :
               : "r"(shared_address(mailbox)), "r"(parity)
               : "memory");
}
