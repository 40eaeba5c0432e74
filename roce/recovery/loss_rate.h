// Tells the loss of a bad link, which sending less does not cure, from that of a full queue.
#pragma once

#include <cstdint>

namespace uroce::roce::recovery {

class LossRate {
 public:
  /// Adds a round's packets. Returns the share of the recent ones that the path had room for. That
  /// is 1 unless clearly more were lost than usual, and the caller must otherwise send less.
  /// If `lacks_losses`, the round can show unusual loss, but not what is usual.
  float share_carried(uint32_t delivered, uint32_t lost, bool lacks_losses);
  /// Whether the packets that were judged last had lost more than usual.
  [[nodiscard]] bool was_unusual() const { return was_unusual_; }

 private:
  struct Count {
    float packets = 0;
    float lost = 0;
  };

  Count recent_;
  /// Until it is measured, the link may be a bad one.
  Count usual_{64, 4};
  bool was_unusual_ = false;
};

}  // namespace uroce::roce::recovery
