#include "pmd/rings/ring_memory.h"

#include <bit>

namespace uroce::rings {

Descriptor RingMemory::create(uint32_t lines) {
  Descriptor file = SharedMemory::create("uroce-ring", kFramesOffset + FrameRing::size_for(lines));
  if (pwrite(file.get(), &kVersion, sizeof kVersion, offsetof(Header, version)) < 0) {
    refuse_with_errno("cannot write to a ring");
  }
  return file;
}

RingMemory::RingMemory(const Descriptor& file) : memory_(file, SharedMemory::Mapping::whole) {
  check_version("a ring", header().version);
  const size_t size = memory_.size();
  const size_t lines = std::bit_floor((size - kFramesOffset) / FrameRing::kLineSize);
  if (size < kFramesOffset + FrameRing::size_for(FrameRing::kFewestLines) ||
      size != kFramesOffset + FrameRing::size_for(lines)) {
    refuse(EPROTO, "a ring cannot be ", size, " bytes long");
  }
  lines_ = static_cast<uint32_t>(lines);
}

}  // namespace uroce::rings
