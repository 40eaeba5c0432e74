// A ring of frames from one writer to one reader, in memory that starts out zero. The two may be in
// different processes: each keeps the ring's size and its own position to itself, so nothing that
// the other writes can lead it outside the memory.
//
// Frames lie end to end, each from the start of a cache line, so that hardware prefetchers can
// follow. Positions count lines. A frame that starts near the end runs on into spare lines, and so
// is always in one piece.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "roce/base/bytes.h"
#include "roce/base/time.h"

namespace uroce {

/// A time of the steady clock in microseconds. It wraps after 65 ms.
class ShortTime {
 public:
  ShortTime() = default;
  explicit ShortTime(Time time)
      : microseconds_(static_cast<uint16_t>(time.time_since_epoch() / kUnit)) {}

  /// 0 if this time is a little later than `now`, as a frame may come after the clock was read.
  [[nodiscard]] Duration until(Time now) const {
    constexpr uint16_t kLongest = 60'000;
    const auto past = static_cast<uint16_t>(ShortTime(now).microseconds_ - microseconds_);
    return (past <= kLongest ? past : 0) * kUnit;
  }

 private:
  static constexpr std::chrono::microseconds kUnit{1};
  uint16_t microseconds_;
};

/// The layout. It does not own the memory.
class FrameRing {
 public:
  static constexpr size_t kLineSize = 64;
  static constexpr size_t kMaxFrameSize = 4224;
  static constexpr uint32_t kFewestLines = 128;

  struct alignas(kLineSize) Cell {
    /// From the top: the cell's position plus one (32 bits), the frame's tag, and its size. The
    /// reader polls this, and so finds the frame's start in the line that it has just fetched.
    std::atomic<uint64_t> stamp;
    /// These bytes also put the payload of a middle packet over IPv4 at the start of a cache line.
    ShortTime waiting_since;
    std::array<uint8_t, kMaxFrameSize> frame;
  };

  /// The cells follow it. It has two lines to itself, as processors fetch lines in pairs.
  struct alignas(2 * kLineSize) Head {
    /// The position up to which the reader is done.
    std::atomic<uint32_t> released;
  };

  /// How many lines the cell of such a frame takes up.
  static constexpr uint32_t lines_for(size_t frame_size) {
    return static_cast<uint32_t>((offsetof(Cell, frame) + frame_size + kLineSize - 1) / kLineSize);
  }

  /// The bytes that a ring needs: a multiple of alignof(Head).
  static constexpr size_t size_for(size_t lines) {
    return sizeof(Head) + (lines + (lines_for(kMaxFrameSize) + 1) / 2 * size_t{2}) * kLineSize;
  }

  /// `lines` is a power of two.
  FrameRing(void* memory, uint32_t lines) : head_(static_cast<Head*>(memory)), mask_(lines - 1) {}

  [[nodiscard]] uint32_t lines() const { return mask_ + 1; }
  [[nodiscard]] Head& head() const { return *head_; }
  [[nodiscard]] Cell& cell(uint32_t position) const {
    auto* lines = reinterpret_cast<uint8_t*>(head_ + 1);
    return *reinterpret_cast<Cell*>(lines + (position & mask_) * kLineSize);
  }

 private:
  Head* head_;
  uint32_t mask_;
};

/// A frame is built in place: reserve() several, fill them, and publish() each in order.
class FrameWriter {
 public:
  explicit FrameWriter(FrameRing ring) : ring_(ring), limit_(ring.lines()) {}

  /// It reads the reader's position only if the last one that it read leaves too little room.
  bool has_room(size_t frame_size = FrameRing::kMaxFrameSize) {
    // The line behind the frame must be free too, for publish() to look at.
    const uint32_t wanted = FrameRing::lines_for(frame_size) + 1;
    if (limit_ - reserved_ >= wanted) [[likely]] {
      return true;
    }
    const uint32_t released = ring_.head().released.load(std::memory_order_acquire);
    const uint32_t known = limit_ - ring_.lines();
    // A reader's position that goes back, or beyond what was published, is ignored.
    if (released - known <= published_ - known) limit_ = released + ring_.lines();
    return limit_ - reserved_ >= wanted;
  }

  /// It changes when has_room() finds that the reader has moved on.
  [[nodiscard]] uint32_t limit() const { return limit_; }

  /// Needs room.
  uint8_t* reserve(size_t frame_size) {
    uint8_t* frame = ring_.cell(reserved_).frame.data();
    reserved_ += FrameRing::lines_for(frame_size);
    return frame;
  }

  /// Gives back the latest reservation.
  void unreserve(size_t frame_size) { reserved_ -= FrameRing::lines_for(frame_size); }

  /// It travels with the frames that are published from now on.
  void set_waiting_since(ShortTime time) { waiting_since_ = time; }

  /// Shows the reader the oldest reserved frame. `tag` travels with it.
  void publish(size_t frame_size, uint16_t tag = 0) {
    FrameRing::Cell& cell = ring_.cell(published_);
    const uint64_t stamp = uint64_t{published_ + 1} << 32 | uint64_t{tag} << 16 | frame_size;
    published_ += FrameRing::lines_for(frame_size);
    // Where the reader looks next, an old payload may happen to read as a stamp.
    std::atomic<uint64_t>& next = ring_.cell(published_).stamp;
    if (next.load(std::memory_order_relaxed) >> 32 == published_ + 1) {
      next.store(uint64_t{published_} << 32, std::memory_order_relaxed);
    }
    cell.waiting_since = waiting_since_;
    cell.stamp.store(stamp, std::memory_order_release);
  }

  /// Copies a frame in. It needs room, and nothing may be reserved.
  void write(Bytes frame, uint16_t tag = 0) {
    uint8_t* to = reserve(frame.size());
    // The reader keeps fetching the first line, so that is written last and in one go.
    constexpr size_t kInFirstLine = FrameRing::kLineSize - offsetof(FrameRing::Cell, frame);
    if (frame.size() > kInFirstLine) {
      std::memcpy(to + kInFirstLine, &frame[kInFirstLine], frame.size() - kInFirstLine);
      std::memcpy(to, frame.data(), kInFirstLine);
    } else {
      std::memcpy(to, frame.data(), frame.size());
    }
    publish(frame.size(), tag);
  }

 private:
  FrameRing ring_;
  uint32_t reserved_ = 0;
  uint32_t published_ = 0;
  /// The end of the lines that are known to be free.
  uint32_t limit_;
  ShortTime waiting_since_{};
};

class FrameReader {
 public:
  struct Frame {
    Bytes bytes;
    uint16_t tag;
  };

  explicit FrameReader(FrameRing ring) : ring_(ring), next_(&ring.cell(0)) {}

  [[nodiscard]] bool has_frame() const { return next_->stamp.load() >> 32 == read_ + 1; }

  /// Of the next frame. Needs has_frame().
  [[nodiscard]] ShortTime waiting_since() const { return next_->waiting_since; }

  /// Needs has_frame(). The frame is lent until release().
  Frame read() {
    const uint64_t stamp = next_->stamp.load(std::memory_order_relaxed);
    const size_t size = std::min<size_t>(stamp & 0xFFFF, FrameRing::kMaxFrameSize);
    const Frame frame{{next_->frame.data(), size}, static_cast<uint16_t>(stamp >> 16)};
    const uint32_t lines = FrameRing::lines_for(size);
    prefetch(lines);
    read_ += lines;
    next_ = &ring_.cell(read_);
    return frame;
  }

  /// Frees every frame that has been read.
  void release() { ring_.head().released.store(read_, std::memory_order_release); }

 private:
  /// Fetches the rest of this frame's headers, and the next stamps if those frames are of its size.
  /// Each would otherwise wait for the one before. For the shortest frames it costs more than it
  /// saves.
  void prefetch(uint32_t lines) const {
    __builtin_prefetch(&ring_.cell(read_ + 1));
    if (lines <= 2) return;
    __builtin_prefetch(&ring_.cell(read_ + 2));
    for (uint32_t ahead = 1; ahead <= 4; ++ahead) {
      __builtin_prefetch(&ring_.cell(read_ + ahead * lines));
    }
  }

  FrameRing ring_;
  const FrameRing::Cell* next_;
  uint32_t read_ = 0;
};

/// A ring within one process, with both its ends. Pages are touched only as frames reach them.
class LocalFrameRing {
  // It comes first, as the ends are made from it.
  std::unique_ptr<void, decltype(&std::free)> memory_;

 public:
  /// Throws std::bad_alloc.
  explicit LocalFrameRing(uint32_t lines)
      : memory_(std::calloc(1, FrameRing::size_for(lines) + alignof(FrameRing::Head)), std::free),
        writer(layout(lines)),
        reader(layout(lines)) {}

  // Each end may belong to another thread.
  alignas(FrameRing::kLineSize) FrameWriter writer;
  alignas(FrameRing::kLineSize) FrameReader reader;

 private:
  [[nodiscard]] FrameRing layout(uint32_t lines) const {
    void* start = memory_.get();
    if (start == nullptr) throw std::bad_alloc();
    size_t space = alignof(FrameRing::Head);
    return {std::align(alignof(FrameRing::Head), 1, start, space), lines};
  }
};

}  // namespace uroce
