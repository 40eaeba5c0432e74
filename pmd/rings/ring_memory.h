// All that one process writes to one other, in one memfd: a small ring of notes and a large ring of
// frames. Notes have their own so that they never wait behind frames.
#pragma once

#include "pmd/rings/shared_memory.h"
#include "roce/base/frame_ring.h"
#include "roce/wire/link.h"

namespace uroce::rings {

static_assert(FrameRing::kMaxFrameSize == wire::kMaxFrameSize);

class RingMemory {
 public:
  struct alignas(FrameRing::Head) Header {
    uint32_t version;
    /// The reader is asleep, or about to be, and wants to be woken.
    std::atomic<uint32_t> reader_sleeps;
    /// Where the writer last ended a burst. It is only a hint, for when to yield.
    std::atomic<int32_t> writer_cpu;
  };

  /// `lines`, for the frames, is a power of two. Throws Error.
  static Descriptor create(uint32_t lines);

  /// Throws Error unless `file` is a ring of this version that can no longer shrink.
  explicit RingMemory(const Descriptor& file);

  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(memory_.data()); }
  [[nodiscard]] FrameRing notes() const { return {memory_.data() + sizeof(Header), kNoteLines}; }
  [[nodiscard]] FrameRing frames() const { return {memory_.data() + kFramesOffset, lines_}; }

  [[nodiscard]] int writer_cpu() const {
    return header().writer_cpu.load(std::memory_order_relaxed);
  }
  void set_writer_cpu(int cpu) const {
    // A store would take the cache line from the reader.
    if (writer_cpu() != cpu) header().writer_cpu.store(cpu, std::memory_order_relaxed);
  }

  /// For the reader, which must look at both rings once more afterwards.
  void ask_for_wakeup() const { header().reader_sleeps.store(1); }

  /// For the writer, after a burst. True once for each time that the reader has gone to sleep.
  [[nodiscard]] bool take_wakeup_request() const {
    // The writer's stamps come before this load, as the reader's flag comes before its own loads.
#ifdef __SANITIZE_THREAD__
    // GCC refuses the standard fence under ThreadSanitizer.
    __sync_synchronize();
#else
    std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
    std::atomic<uint32_t>& sleeps = header().reader_sleeps;
    return sleeps.load() != 0 && sleeps.exchange(0) != 0;
  }

 private:
  static constexpr uint32_t kNoteLines = 256;
  static constexpr size_t kFramesOffset = sizeof(Header) + FrameRing::size_for(kNoteLines);

  SharedMemory memory_;
  uint32_t lines_ = 0;
};

}  // namespace uroce::rings
