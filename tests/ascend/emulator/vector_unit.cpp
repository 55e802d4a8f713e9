// The vector instructions, as CANN's C API reference describes them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "model.h"

using namespace emulator;

namespace simd_inst {
namespace {
template <class Function> vector_f32 each_lane(Function at) {
  vector_f32 result;
  for (int i = 0; i < LANES; ++i) result.lane[i] = at(i);
  return result;
}

template <class Test> Choice choose(Test at) {
  Choice choice{};
  for (int i = 0; i < LANES; ++i) choice.lanes |= uint64_t{at(i)} << i;
  return choice;
}

// Division, root and exponential take denormals for zero, going in and coming out.
float flush(float x) { return std::fabs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0f, x) : x; }

float widen(bfloat16_t x) { return std::bit_cast<float>(uint32_t{x.bits} << 16); }

// By hand, since only recent compilers have a half type.
float widen(half x) {
  const int exponent = x.bits >> 10 & 31, fraction = x.bits & 1023;
  const float finite = (exponent ? fraction + 1024 : fraction) * 0x1p-25f * (1u << std::max(exponent, 1));
  const float magnitude = exponent < 31 ? finite : fraction ? NAN : INFINITY;
  return x.bits >> 15 ? -magnitude : magnitude;
}

void narrow(float x, half& result) {
  // The largest finite half is 65504, and 65536 comes out as infinity.
  const float magnitude = std::fmin(std::fabs(x), 65536.0f);
  const int exponent = std::max(std::ilogb(magnitude), -14);
  const int bits = std::lrint(std::ldexp(magnitude, 10 - exponent)) + ((exponent + 14) << 10);
  result.bits = std::isnan(x) ? 0x7fff : std::signbit(x) << 15 | bits;
}

void narrow(float x, bfloat16_t& result) {
  const auto bits = std::bit_cast<uint32_t>(x);
  result.bits = std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// NaN becomes zero, and infinity the largest value, whose bits are one less.
template <class T> void saturate(T& x) { x.bits = std::isnan(widen(x)) ? 0 : x.bits - std::isinf(widen(x)); }

template <class T> T* touch(Access access, T* address, int count) {
  check_alignment(address, count == 1 ? sizeof(T) : BLOCK_BYTES);
  touch_buffer(PIPE_V, access, address, count * sizeof(T));
  return address;
}
}  // namespace

vector_f32 vabs(F a, vector_bool, Mode) { return each_lane([&](int i) { return std::fabs(a.lane[i]); }); }
vector_f32 vneg(F a, vector_bool, Mode) { return each_lane([&](int i) { return -a.lane[i]; }); }
vector_f32 vsqrt(F a, vector_bool, Mode) { return each_lane([&](int i) { return std::sqrt(flush(a.lane[i])); }); }
vector_f32 vexp(F a, vector_bool, Mode) { return each_lane([&](int i) { return flush(std::exp(a.lane[i])); }); }
vector_f32 vadd(F a, F b, vector_bool, Mode) { return each_lane([&](int i) { return a.lane[i] + b.lane[i]; }); }
vector_f32 vsub(F a, F b, vector_bool, Mode) { return each_lane([&](int i) { return a.lane[i] - b.lane[i]; }); }
vector_f32 vmul(F a, F b, vector_bool, Mode) { return each_lane([&](int i) { return a.lane[i] * b.lane[i]; }); }
vector_f32 vadds(F a, float b, vector_bool, Mode) { return each_lane([&](int i) { return a.lane[i] + b; }); }
vector_f32 vmuls(F a, float b, vector_bool, Mode) { return each_lane([&](int i) { return a.lane[i] * b; }); }
vector_f32 vdupv(F a, vector_bool, Position, Mode) { return each_lane([&](int) { return a.lane[0]; }); }
template <> vector_f32 vdup(float a, vector_bool, Mode) { return each_lane([&](int) { return a; }); }
template <> vector_f32 vci(float first, Order) { return each_lane([&](int i) { return first + i; }); }
Choice vcmps_lt(F a, float b, vector_bool) { return choose([&](int i) { return a.lane[i] < b; }); }
Choice vcmps_eq(F a, float b, vector_bool) { return choose([&](int i) { return a.lane[i] == b; }); }

vector_f32 vsel(F a, F b, Choice choice) {
  return each_lane([&](int i) { return choice.lanes >> i & 1 ? a.lane[i] : b.lane[i]; });
}

vector_f32 vdiv(F a, F b, vector_bool, Mode) {
  return each_lane([&](int i) { return flush(flush(a.lane[i]) / flush(b.lane[i])); });
}

void vmula(vector_f32* sum, F a, F b, vector_bool, Mode) {
  *sum = each_lane([&](int i) { return std::fma(a.lane[i], b.lane[i], sum->lane[i]); });
}

vector_f32 vcadd(F a, vector_bool, Mode) {
  vector_f32 tree = a;
  for (int sums = LANES / 2; sums; sums /= 2)
    for (int i = 0; i < sums; ++i) tree.lane[i] = tree.lane[2 * i] + tree.lane[2 * i + 1];
  return {{tree.lane[0]}};
}

// The 16-bit side of a conversion, an unpacking load and a packing store all use the even lanes.
template <class Wide, class Narrow> Register<Wide> vcvt(const Register<Narrow>& a, vector_bool, Part, Mode) {
  return each_lane([&](int i) { return widen(a.lane[2 * i]); });
}

template <class Narrow> Register<Narrow> vcvt(F a, vector_bool, Rounding, Saturation, Part, Mode) {
  Register<Narrow> result{};
  for (int i = 0; i < LANES; ++i) narrow(a.lane[i], result.lane[2 * i]);
  if (casts_saturate())
    for (Narrow& lane : result.lane) saturate(lane);
  return result;
}

template <class T> Register<T> vlds_unpack(T* base, int offset) {
  const T* source = touch(READ, base + offset, LANES);
  Register<T> result{};
  for (int i = 0; i < LANES; ++i) result.lane[2 * i] = source[i];
  return result;
}

template <class T> void vsts_pack_b32(const Register<T>& a, T* base, int offset, vector_bool) {
  // TileLang passes the base on as a pointer to 32-bit elements, so that is what the offset counts.
  T* destination = touch(WRITE, base + 2 * offset, LANES);
  for (int i = 0; i < LANES; ++i) destination[i] = a.lane[2 * i];
}

template <class T> Register<T> vlds_brc_elem(T* base, int offset) {
  const T value = *touch(READ, base + offset, 1);
  Register<T> result;
  for (T& lane : result.lane) lane = value;
  return result;
}

template <> vector_f32 vlds_norm(float* base, int offset) {
  const float* source = touch(READ, base + offset, LANES);
  return each_lane([&](int i) { return source[i]; });
}

template <> void vsts_norm(F a, float* base, int offset, vector_bool) {
  std::memcpy(touch(WRITE, base + offset, LANES), &a, sizeof a);
}

template <> void vsts_1st(F a, float* base, int offset, vector_bool) { *touch(WRITE, base + offset, 1) = a.lane[0]; }

void mem_bar(Barrier) { begin_instruction(PIPE_V); }

#define FOR_16_BIT_TYPE(T)                                                           \
  template vector_f32 vcvt<float, T>(const Register<T>&, vector_bool, Part, Mode);   \
  template Register<T> vcvt<T>(F, vector_bool, Rounding, Saturation, Part, Mode);    \
  template Register<T> vlds_unpack(T*, int);                                         \
  template Register<T> vlds_brc_elem(T*, int);                                       \
  template void vsts_pack_b32(const Register<T>&, T*, int, vector_bool);
FOR_16_BIT_TYPE(bfloat16_t)
FOR_16_BIT_TYPE(half)
template vector_f32 vlds_brc_elem(float*, int);
}  // namespace simd_inst
