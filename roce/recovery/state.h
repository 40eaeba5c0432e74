// What recovery keeps for each QP. Only this folder reads it.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <optional>

#include "roce/recovery/dcqcn.h"
#include "roce/recovery/held_packets.h"

namespace uroce::roce::recovery {

/// The requester's view of a loss.
struct RetransmitState {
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

  explicit RetransmitState(HoldPool& pool) : replies(pool) {}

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

/// What a QP keeps once it has met loss or congestion. Most never do, and so never pay for it.
struct LossState {
  explicit LossState(HoldPool& pool) : repair(pool), gap(pool) {}

  Dcqcn dcqcn;
  bool cnp_due = false;
  Time next_cnp{};
  RetransmitState repair;
  GapState gap;
};

struct Peer;

using ListHook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

struct QpState {
  std::unique_ptr<LossState> loss;
  /// Null if no delay window applies.
  Peer* peer = nullptr;
  Time probe_at = kNever;
  /// One packet at a time is timed.
  Time timed_at = kNever;
  Psn timed_psn;
  uint32_t round_trip_ns = 0;
  /// The QP's part of the packets in flight to its peer.
  uint32_t charged = 0;
  /// This many more runs end with AckReq, even if no completion is wanted.
  uint16_t runs_that_must_ask = 0;
  /// `probe_at` leaves the peer the time to delay its ACK.
  bool probe_allows_ack_delay = false;
  /// The requester has gone back, and ignores more signs of the same loss.
  bool ignores_gaps = false;
  /// The requester is sending only a run again, and then goes on where it was.
  bool in_run = false;
  /// The QP's turn for room in the peer's window has come.
  bool has_place = false;
  /// The timed packet is itself a resend.
  bool times_resend = false;
  /// A probe has gone since, so the answer may have waited for that.
  bool timing_is_unsure = false;
  /// The responder's outstanding NAK was for a gap.
  bool gap_reported = false;
  ListHook window_hook;

  /// DCQCN's rate; 0 while it sets no limit.
  [[nodiscard]] uint32_t kilobits_per_second() const {
    return loss ? loss->dcqcn.kilobits_per_second() : 0;
  }
  [[nodiscard]] Duration round_trip() const { return Duration(round_trip_ns); }

  /// The peer acknowledges only on request, as Soft-RoCE does, or the path loses packets. Either
  /// way, waiting for a delayed ACK would slow the repair of a lost tail.
  void expect_no_delayed_acks() { runs_that_must_ask = UINT16_MAX; }
};

}  // namespace uroce::roce::recovery
