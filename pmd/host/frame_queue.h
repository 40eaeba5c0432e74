// A bounded queue of frames, copied into slots that are allocated once.
#pragma once

#include <algorithm>
#include <memory>

#include "roce/wire/link.h"

namespace uroce::pmd {

class FrameQueue {
 public:
  static constexpr size_t kCapacity = 4 * wire::kBurstSize;

  explicit FrameQueue(size_t frame_size)
      : stride_((frame_size + kCacheLine - 1) / kCacheLine * kCacheLine),
        storage_(std::make_unique_for_overwrite<Storage>(kCapacity * stride_)) {}

  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] size_t size() const { return count_; }
  [[nodiscard]] size_t room() const { return kCapacity - count_; }

  [[nodiscard]] Bytes operator[](size_t index) const {
    const size_t slot = (head_ + index) % kCapacity;
    return {&storage_[slot * stride_], sizes_[slot]};
  }

  /// There must be room. Returns the new frame for the caller to fill.
  MutableBytes push(size_t size) {
    const size_t slot = (head_ + count_++) % kCapacity;
    sizes_[slot] = size;
    return {&storage_[slot * stride_], size};
  }
  void push(Bytes frame) { std::ranges::copy(frame, push(frame.size()).begin()); }

  void pop(size_t count) {
    count_ -= count;
    // Going back to the first slot keeps a lightly used queue in the CPU's cache.
    head_ = empty() ? 0 : (head_ + count) % kCapacity;
  }

  /// Sends as much as the link takes.
  void drain_into(wire::Link& link, Time now) {
    while (!empty()) {
      const std::span<wire::TxFrame> buffers = link.reserve();
      const size_t count = std::min(buffers.size(), size());
      if (count == 0) return;
      for (size_t i = 0; i < count; ++i) {
        const Bytes frame = (*this)[i];
        std::ranges::copy(frame, buffers[i].data);
        buffers[i].size = static_cast<uint32_t>(frame.size());
      }
      pop(count);
      link.transmit(count, now);
    }
  }

 private:
  static constexpr size_t kCacheLine = 64;
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would touch pages that may never be needed
  using Storage = uint8_t[];

  size_t count_ = 0;
  size_t head_ = 0;
  size_t stride_;
  std::unique_ptr<Storage> storage_;
  std::array<size_t, kCapacity> sizes_{};
};

}  // namespace uroce::pmd
