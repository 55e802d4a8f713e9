// What generated Ascend C sees in place of CANN's and TileLang's headers: the instructions that our schedules use.
// Any other instruction, or other operand types, fail to compile. Every kernel includes this, so it stays light.
#pragma once

#include <stdint.h>

#define __gm__
#define __ubuf__
#define __global__
#define __vector__
#define __simd_vf__ static

constexpr int REGISTER_BYTES = 256;
constexpr int LANES = 64;

struct bfloat16_t { uint16_t bits; };
struct half { uint16_t bits; };

template <class T> struct Register { T lane[REGISTER_BYTES / sizeof(T)]; };
using vector_f32 = Register<float>;

// Only masks of all lanes are modelled. Either width covers the fp32 lanes and the even 16-bit ones.
struct vector_bool {};
// A comparison's result, one bit for each fp32 lane.
struct Choice {
  uint64_t lanes;
};

enum Pipe { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPES };
enum Pattern { PAT_ALL };
enum Mode { MODE_ZEROING };
enum Part { PART_EVEN };
enum Rounding { ROUND_R };
enum Saturation { RS_DISABLE };
enum Position { POS_LOWEST };
enum Order { INC_ORDER };
enum Barrier { VV_ALL };
using event_t = int;
using asc_load_l2_cache_mode = int;
using asc_store_l2_cache_mode = int;

extern int64_t block_idx;

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

void asc_init();
int64_t asc_get_ctrl();
void asc_set_ctrl(uint64_t);
inline vector_bool asc_create_mask_b16(Pattern) { return {}; }
inline vector_bool asc_create_mask_b32(Pattern) { return {}; }
void asc_sync_notify(Pipe source, Pipe destination, event_t flag);
void asc_sync_wait(Pipe source, Pipe destination, event_t flag);
void asc_copy_gm2ub_align(uint8_t* to, uint8_t* from, int64_t rows, int64_t row_bytes, int left_padding,
                          int right_padding, bool constant_padding, asc_load_l2_cache_mode, int64_t from_stride,
                          int64_t to_stride);
void asc_copy_ub2gm_align(uint8_t* to, uint8_t* from, int64_t rows, int64_t row_bytes, asc_store_l2_cache_mode,
                          int64_t to_stride, int64_t from_stride);

namespace simd_inst {
using F = const vector_f32&;

vector_f32 vabs(F, vector_bool, Mode);
vector_f32 vneg(F, vector_bool, Mode);
vector_f32 vsqrt(F, vector_bool, Mode);
vector_f32 vexp(F, vector_bool, Mode);
vector_f32 vadd(F, F, vector_bool, Mode);
vector_f32 vsub(F, F, vector_bool, Mode);
vector_f32 vmul(F, F, vector_bool, Mode);
vector_f32 vdiv(F, F, vector_bool, Mode);
vector_f32 vadds(F, float, vector_bool, Mode);
vector_f32 vmuls(F, float, vector_bool, Mode);
void vmula(vector_f32* sum, F, F, vector_bool, Mode);
vector_f32 vcadd(F, vector_bool, Mode);
vector_f32 vdupv(F, vector_bool, Position, Mode);
template <class T> Register<T> vdup(T, vector_bool, Mode);
template <class T> Register<T> vci(T first, Order);
Choice vcmps_lt(F, float, vector_bool);
Choice vcmps_eq(F, float, vector_bool);
vector_f32 vsel(F, F, Choice);

template <class Wide, class Narrow> Register<Wide> vcvt(const Register<Narrow>&, vector_bool, Part, Mode);
template <class Narrow> Register<Narrow> vcvt(F, vector_bool, Rounding, Saturation, Part, Mode);

template <class T> Register<T> vlds_norm(T* base, int offset);
template <class T> Register<T> vlds_unpack(T* base, int offset);
template <class T> Register<T> vlds_brc_elem(T* base, int offset);
template <class T> void vsts_norm(const Register<T>&, T* base, int offset, vector_bool);
template <class T> void vsts_pack_b32(const Register<T>&, T* base, int offset, vector_bool);
template <class T> void vsts_1st(const Register<T>&, T* base, int offset, vector_bool);
void mem_bar(Barrier);
}  // namespace simd_inst

// What compiler.py writes into the source, where the chip needs no instruction.
namespace emulator {
uint8_t* buffer_start();
void begin_vector_function();
enum Access { READ, WRITE };
void scalar_access(Access, const void* address, int bytes);

template <class T> struct Scalar {
  T* address;
  Scalar operator[](int64_t index) const { return {address + index}; }
  operator T() const {
    scalar_access(READ, address, sizeof(T));
    return *address;
  }
  void operator=(T value) const {
    scalar_access(WRITE, address, sizeof(T));
    *address = value;
  }
  void operator=(const Scalar& other) const { *this = static_cast<T>(other); }
};
template <class T> Scalar<T> scalars(T* base) { return {base}; }

// The host packs a kernel's arguments in order, each aligned to its size and to at least 4 bytes.
template <class T> T next_argument(const char* packed, int& offset) {
  constexpr int alignment = sizeof(T) < 4 ? 4 : sizeof(T);
  offset = (offset + alignment - 1) / alignment * alignment + sizeof(T);
  return *reinterpret_cast<const T*>(packed + offset - sizeof(T));
}
template <class... Parameters> void call(void (*kernel)(Parameters...), const char* packed) {
  // Braces evaluate from left to right, which a plain call does not.
  struct InOrder {
    InOrder(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
  };
  int offset = 0;
  InOrder{kernel, next_argument<Parameters>(packed, offset)...};
}
}  // namespace emulator
