// What the parts of the model share.
#pragma once

#include <stdexcept>
#include <string>

#include "ascend_c.h"

namespace emulator {
constexpr int64_t BUFFER_BYTES = 248 * 1024;
constexpr int BLOCK_BYTES = 32;

// The kernel did something that the chip forbids, or whose result would depend on timing.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// core.cpp
void start_core(int64_t buffer_bytes);
void finish_core();
bool casts_saturate();
void begin_instruction(Pipe);
void check_alignment(const void* address, int bytes);
void touch_buffer(Pipe, Access, const void* address, int64_t bytes);

// global_memory.cpp
void start_launch();
struct Region;
Region& touch_global(Access, const void* address, int64_t bytes);
void check_cores_are_independent();
}  // namespace emulator
