// How a receiver applies the device's FairShare to its peers.
#pragma once

#include <mutex>

#include "roce/recovery/common.h"

namespace uroce::roce::recovery {

/// Counts the frames of one burst, and tells their senders their share. It locks the FairShare.
class PortSharing {
 public:
  /// Only after loss, since it costs time for each packet.
  static bool is_needed(Context& context) { return context.resources().fair_share.is_measuring(); }

  explicit PortSharing(Context& context)
      : context_(context), held_(context.resources().fair_share) {}

  /// `qp` is the one that the packet names, if any.
  void on_frame(Qp* qp, const wire::Packet& packet, uint32_t frame_size);

 private:
  Context& context_;
  std::lock_guard<FairShare> held_;
};

// The rest is for this folder.

/// A request or a response has come behind a missing one.
void on_packet_behind_hole(Context& context, bool is_held);

}  // namespace uroce::roce::recovery
