// One vector core: its buffer, its pipes and the flags between them.
//
// Instructions run in program order, but each pipe has a vector clock of the work that it knows to be finished.
// Two accesses to the same bytes, one of them a write, are a race unless the later pipe knows of the earlier access.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "model.h"

int64_t block_idx;

namespace emulator {
namespace {
constexpr int FLAGS = 8;
// The narrowest element.
constexpr int CELL_BYTES = 2;
const std::string PIPE_NAMES[PIPES] = {"S", "V", "MTE2", "MTE3"};

// Bits of the control register.
constexpr uint64_t KEEP_NAN = 1ull << 48, GLOBAL_SATURATION = 1ull << 60;

using Clock = std::array<int, PIPES>;

struct Cell {
  Pipe writer = PIPE_S;
  int written_at = 0;
  Clock read_at{};
};

struct Flag {
  bool is_set = false;
  Clock finished{};
  int taken_at = 0;
};

struct Core {
  int64_t buffer_bytes = 0;
  uint64_t control = GLOBAL_SATURATION;
  Clock issued{};
  std::array<Clock, PIPES> known{};
  Flag flags[PIPES][PIPES][FLAGS];
} core;

alignas(REGISTER_BYTES) uint8_t buffer[BUFFER_BYTES];
std::vector<Cell> cells;

int64_t offset_of(const void* address) { return static_cast<const uint8_t*>(address) - buffer; }

void learn(Clock& clock, const Clock& other) {
  for (int pipe = 0; pipe < PIPES; ++pipe) clock[pipe] = std::max(clock[pipe], other[pipe]);
}

std::string flag_name(int source, int destination, int flag) {
  return "flag " + std::to_string(flag) + " from " + PIPE_NAMES[source] + " to " + PIPE_NAMES[destination];
}

Flag& find_flag(Pipe source, Pipe destination, int flag) {
  if (flag < 0 || flag >= FLAGS) throw Fault("there is no " + flag_name(source, destination, flag));
  return core.flags[source][destination][flag];
}

[[noreturn]] void race(Pipe pipe, Access access, int64_t offset, int earlier, const std::string& verb) {
  throw Fault("missing synchronisation: " + PIPE_NAMES[pipe] + (access == READ ? " reads" : " writes") + " byte " +
              std::to_string(offset) + " of the buffer while " + PIPE_NAMES[earlier] + " may still " + verb + " it");
}
}  // namespace

void start_core(int64_t buffer_bytes) {
  if (buffer_bytes > BUFFER_BYTES) throw Fault("buffer overflow: the launch asks for more than a core has");
  core = Core{buffer_bytes};
  cells.assign(buffer_bytes / CELL_BYTES, Cell{});
  // NaN in every float type, so that a result which depends on unwritten bytes shows.
  std::memset(buffer, 0xff, buffer_bytes);
}

void finish_core() {
  for (int source = 0; source < PIPES; ++source)
    for (int destination = 0; destination < PIPES; ++destination)
      for (int flag = 0; flag < FLAGS; ++flag)
        if (core.flags[source][destination][flag].is_set)
          throw Fault(flag_name(source, destination, flag) + " is left set for the next kernel");
}

// Only casts whose own flag is off are modelled.
bool casts_saturate() { return core.control & GLOBAL_SATURATION && !(core.control & KEEP_NAN); }

void begin_instruction(Pipe pipe) {
  // The scalar pipe issues everything, and the vector pipe finishes one function before the next. Copies overlap.
  learn(core.known[pipe], core.known[PIPE_S]);
  if (pipe == PIPE_V) core.known[pipe][pipe] = core.issued[pipe];
  ++core.issued[pipe];
}

void check_alignment(const void* address, int bytes) {
  if (offset_of(address) % bytes)
    throw Fault("misaligned access: byte " + std::to_string(offset_of(address)) + " of the buffer is no multiple of " +
                std::to_string(bytes));
}

void touch_buffer(Pipe pipe, Access access, const void* address, int64_t bytes) {
  const int64_t start = offset_of(address), end = start + bytes;
  if (start < 0 || end > core.buffer_bytes)
    throw Fault("buffer overflow: " + PIPE_NAMES[pipe] + " reaches bytes " + std::to_string(start) + " to " +
                std::to_string(end) + " of " + std::to_string(core.buffer_bytes));
  const Clock known = core.known[pipe];
  const int now = core.issued[pipe];
  for (int64_t offset = start; offset < end; offset += CELL_BYTES) {
    Cell& cell = cells[offset / CELL_BYTES];
    const bool in_program_order = pipe == PIPE_S && cell.writer == PIPE_S;
    if (!in_program_order && known[cell.writer] < cell.written_at) race(pipe, access, offset, cell.writer, "write");
    if (access == READ) {
      // The scalar pipe has its value before it issues whatever uses it.
      if (pipe != PIPE_S) cell.read_at[pipe] = now;
      continue;
    }
    // A vector store is taken to depend on the loads of its bytes, as it does in an update in place.
    for (int reader = 0; reader < PIPES; ++reader)
      if (reader != pipe && known[reader] < cell.read_at[reader]) race(pipe, access, offset, reader, "read");
    cell.writer = pipe;
    cell.written_at = now;
  }
}

uint8_t* buffer_start() { return buffer; }

void begin_vector_function() { begin_instruction(PIPE_V); }

void scalar_access(Access access, const void* address, int bytes) {
  begin_instruction(PIPE_S);
  if (0 <= offset_of(address) && offset_of(address) < BUFFER_BYTES)
    touch_buffer(PIPE_S, access, address, bytes);
  else
    touch_global(access, address, bytes);
}
}  // namespace emulator

using namespace emulator;

void asc_init() { core.control = (core.control & KEEP_NAN) | GLOBAL_SATURATION; }
int64_t asc_get_ctrl() { return core.control; }
void asc_set_ctrl(uint64_t value) { core.control = value; }

void asc_sync_notify(Pipe source, Pipe destination, event_t id) {
  Flag& flag = find_flag(source, destination, id);
  begin_instruction(source);
  if (flag.is_set || core.known[source][destination] < flag.taken_at)
    throw Fault(flag_name(source, destination, id) + " may be set twice before it is taken");
  flag.is_set = true;
  flag.finished = core.known[source];
  flag.finished[source] = core.issued[source];
}

void asc_sync_wait(Pipe source, Pipe destination, event_t id) {
  Flag& flag = find_flag(source, destination, id);
  if (!flag.is_set) throw Fault("deadlock: nothing has set " + flag_name(source, destination, id));
  begin_instruction(destination);
  learn(core.known[destination], flag.finished);
  flag.is_set = false;
  flag.taken_at = destination == PIPE_S ? 0 : core.issued[destination];
}
