// The tensors of a launch, and the copies between them and a core's buffer.
#include <algorithm>
#include <cstring>
#include <vector>

#include "model.h"

namespace emulator {
// The same as `Region` in card.py.
struct Region {
  const uint8_t* start;
  int64_t bytes;
  int64_t moved[2];
  int64_t copies, smallest_copy, read_into_l2;
};

namespace {
constexpr int64_t MAX_ROWS = 4095, MAX_ROW_BYTES = (1 << 21) - 1;
constexpr asc_load_l2_cache_mode NOTALLOC_KEEP = 4;

struct Touch {
  const uint8_t *start, *end;
  Access access;
  int64_t core;
};

Region *regions, *regions_end;
std::vector<Touch> touches;

// Rows lie back to back in the buffer, or each starts on a block.
void begin_copy(Pipe pipe, const uint8_t* in_buffer, int64_t rows, int64_t row_bytes, int64_t stride) {
  if (rows < 1 || rows > MAX_ROWS || row_bytes < 1 || row_bytes > MAX_ROW_BYTES)
    throw Fault("no copy can have " + std::to_string(rows) + " rows of " + std::to_string(row_bytes) + " bytes");
  check_alignment(in_buffer, BLOCK_BYTES);
  if (rows > 1 && stride != row_bytes) check_alignment(in_buffer + stride, BLOCK_BYTES);
  begin_instruction(pipe);
}

void count_copy(Region& region, int64_t bytes) {
  region.smallest_copy = region.copies++ ? std::min(region.smallest_copy, bytes) : bytes;
}
}  // namespace

Region& touch_global(Access access, const void* address, int64_t bytes) {
  const auto* start = static_cast<const uint8_t*>(address);
  Region* region = std::find_if(regions, regions_end, [&](const Region& candidate) {
    return candidate.start <= start && start + bytes <= candidate.start + candidate.bytes;
  });
  if (region == regions_end)
    throw Fault(std::string("out of bounds: a ") + (access == READ ? "read" : "write") + " of " +
                std::to_string(bytes) + " bytes lies within none of the tensors");
  region->moved[access] += bytes;
  touches.push_back({start, start + bytes, access, block_idx});
  return *region;
}

void start_launch() { touches.clear(); }

void check_cores_are_independent() {
  std::sort(touches.begin(), touches.end(), [](const Touch& a, const Touch& b) { return a.start < b.start; });
  for (auto first = touches.begin(); first != touches.end(); ++first)
    for (auto second = first + 1; second != touches.end() && second->start < first->end; ++second)
      if (first->core != second->core && (first->access == WRITE || second->access == WRITE))
        throw Fault("race between cores " + std::to_string(first->core) + " and " + std::to_string(second->core) +
                    ": one writes bytes of a tensor that the other uses");
}
}  // namespace emulator

using namespace emulator;

extern "C" void emulator_set_regions(Region* first, int count) {
  regions = first;
  regions_end = first + count;
}

void asc_copy_gm2ub_align(uint8_t* to, uint8_t* from, int64_t rows, int64_t row_bytes, int left_padding,
                          int right_padding, bool, asc_load_l2_cache_mode l2, int64_t from_stride, int64_t to_stride) {
  if (left_padding || right_padding) throw Fault("padded copies are not modelled");
  begin_copy(PIPE_MTE2, to, rows, row_bytes, to_stride);
  for (int64_t row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
    // The chip fills up the last block, with values that a kernel must not count on.
    const bool ends_a_run = to_stride != row_bytes || row == rows - 1;
    const int64_t filler = ends_a_run ? -(to + row_bytes - buffer_start()) & (BLOCK_BYTES - 1) : 0;
    Region& region = touch_global(READ, from, row_bytes);
    if (row == 0) count_copy(region, rows * row_bytes);
    if (l2 != NOTALLOC_KEEP) region.read_into_l2 += row_bytes;
    touch_buffer(PIPE_MTE2, WRITE, to, row_bytes + filler);
    std::memcpy(to, from, row_bytes);
    std::memset(to + row_bytes, 0xff, filler);
  }
}

void asc_copy_ub2gm_align(uint8_t* to, uint8_t* from, int64_t rows, int64_t row_bytes, asc_store_l2_cache_mode,
                          int64_t to_stride, int64_t from_stride) {
  begin_copy(PIPE_MTE3, from, rows, row_bytes, from_stride);
  for (int64_t row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
    Region& region = touch_global(WRITE, to, row_bytes);
    if (row == 0) count_copy(region, rows * row_bytes);
    touch_buffer(PIPE_MTE3, READ, from, row_bytes);
    std::memcpy(to, from, row_bytes);
  }
}
