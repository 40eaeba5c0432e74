// RSS hashes a source port that the peer chose, so a frame may land on any engine. These rings
// carry it to the engine of its QP.
#pragma once

#include <vector>

#include "roce/base/frame_ring.h"
#include "roce/resource/completion_queue.h"
#include "roce/wire/link.h"

namespace uroce::roce {

/// From one engine to one other. It holds copies, so it ties up none of a port's buffers.
class HandoverRing {
 public:
  /// False if there is no room.
  bool push(const wire::RxFrame& frame) {
    if (frame.size > wire::kMaxFrameSize || !ring_.writer.has_room(frame.size)) return false;
    ring_.writer.write(frame.bytes(), frame.vlan_tag());
    return true;
  }

  /// Frees what the last call gave, and fills the front of `burst`.
  std::span<const wire::RxFrame> take(std::span<wire::RxFrame> burst) {
    if (lent_ != 0) ring_.reader.release();
    for (lent_ = 0; lent_ < burst.size() && !empty(); ++lent_) {
      const auto [frame, vlan] = ring_.reader.read();
      burst[lent_] = {frame.data(), static_cast<uint32_t>(frame.size()), vlan, vlan != 0};
    }
    return burst.first(lent_);
  }

  [[nodiscard]] bool empty() const { return !ring_.reader.has_frame(); }

 private:
  /// 4 MiB.
  static constexpr uint32_t kLines = 65536;

  LocalFrameRing ring_{kLines};
  size_t lent_ = 0;
};

class Handover {
 public:
  explicit Handover(size_t engines)
      : engines_(engines), rings_(engines > 1 ? engines * engines : 0) {}

  [[nodiscard]] size_t engines() const { return engines_; }
  HandoverRing& ring(size_t from, size_t to) { return rings_[to * engines_ + from]; }

 private:
  size_t engines_;
  std::vector<HandoverRing> rings_;
};

}  // namespace uroce::roce
