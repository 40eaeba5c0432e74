// What a QP keeps once it has met loss or congestion. Most never do, and so never pay for it.
#pragma once

#include "roce/transport/dcqcn.h"
#include "roce/transport/held_packets.h"

namespace uroce::roce {

/// The requester's view of a loss.
struct RepairState {
  enum class Phase : uint8_t {
    none,
    /// Silence has prompted a resend, and nothing may have been lost.
    probing,
    /// It has gone back, and sends everything again.
    going_back,
    /// It has resent a run of requests, and expects the peer to hold the rest.
    resending_run,
    /// It has asked for the missing part of a reply, and holds the rest itself.
    asking_again,
  };

  explicit RepairState(HoldPool& pool) : replies(pool) {}

  Phase phase = Phase::none;
  /// Timer expiries since the last progress.
  uint8_t silences = 0;
  /// For how many more holes to trust that the peer holds packets.
  uint8_t trust = 0;
  /// A timer has sent something during this repair, which may draw NAKs.
  bool probed = false;
  uint32_t holes = 0;
  Psn run_start;
  Psn run_end;
  /// The repair is over once all that was sent before it is acknowledged.
  Psn horizon;
  /// The peer's window has already shrunk for the losses before this.
  Psn blamed_before;
  Time began_at{};
  /// New packets are paced during a repair, as no ACKs come to clock them.
  Time next_send{};

  /// What answers have said while a reply before them was missing: the peer has executed all
  /// before `reached`, and perhaps lacks that one.
  std::optional<Psn> reached;
  bool lacks_reached = false;
  HeldPackets replies;
};

/// The responder's.
struct GapState {
  explicit GapState(HoldPool& pool) : requests(pool) {}

  [[nodiscard]] bool is_open() const {
    return !requests.empty() || resent_up_to || opened_at != kNever;
  }

  /// When to stop taking the hole for reordering.
  Time report_at = kNever;
  Time opened_at = kNever;
  Time last_held_at{};
  /// How late packets have been seen to come. While it is not 0, only time proves a loss.
  Duration patience{};
  /// The packet that filled the last reported hole, if it looked like no resend, and how late.
  std::optional<Psn> latecomer;
  Duration lateness{};
  /// Resends in a row that asked for an ACK in mid-message, as only a selective requester's do.
  uint8_t eager_resends = 0;
  /// The last resend of a requester that is still going over what we had held.
  std::optional<Psn> resent_up_to;
  bool ack_before_nak = false;
  HeldPackets requests;
};

struct Trouble {
  explicit Trouble(HoldPool& pool) : repair(pool), gap(pool) {}

  Dcqcn dcqcn;
  bool cnp_due = false;
  Time next_cnp{};
  RepairState repair;
  GapState gap;
};

}  // namespace uroce::roce
