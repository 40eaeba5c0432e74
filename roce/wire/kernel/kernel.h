// The routines that touch every byte of a packet: the ICRC, and the copies to and from registered
// memory. A kernel is one build of them all, for one instruction set.
#pragma once

#include <vector>

#include "roce/base/bytes.h"

namespace uroce::wire {

/// A packet with its ICRC. One of size 0 counts as intact.
struct Unchecked {
  const uint8_t* bytes;
  size_t size;
};

/// The arguments of copy_and_seal().
struct Unsealed {
  uint8_t* packet;
  const uint8_t* payload;
  uint32_t header_size;
  uint32_t payload_size;
};

/// roce/wire/icrc.h and roce/resource/memory.h give each function's contract. Those that return
/// bool are guarded (roce/base/guarded.h).
struct Kernel {
  const char* name;
  uint32_t (*icrc)(Bytes packet);
  const Unchecked* (*skip_intact)(const Unchecked* first, const Unchecked* end, size_t stride);
  bool (*copy_and_seal)(uint8_t* packet, uint32_t header_size, Bytes payload);
  bool (*copy_and_seal_all)(const Unsealed* first, const Unsealed* end);
  bool (*copy)(uint8_t* to, Bytes from);
  bool (*place)(uint8_t* to, Bytes from);
  bool (*fetch_add)(uint8_t* word, uint64_t addend, uint64_t& original);
  bool (*compare_swap)(uint8_t* word, uint64_t compare, uint64_t swap, uint64_t& original);
};

/// Those that this CPU can run, the fastest first.
std::vector<Kernel> usable_kernels();

/// The first of those. Until the library has loaded it is one that runs anywhere, as another
/// library's constructor may open a device.
[[gnu::visibility("hidden")]] extern constinit Kernel active_kernel;

/// The builds of kernel.cpp that meson.build lists.
namespace kernel {
extern const Kernel vpclmulqdq_512;
extern const Kernel vpclmulqdq_256;
extern const Kernel pclmulqdq_avx2;
extern const Kernel pclmulqdq;
extern const Kernel pmull;
extern const Kernel isa_l;
}  // namespace kernel

}  // namespace uroce::wire
