// What recovery keeps for each QP. Only this folder changes it.
#pragma once

#include <boost/intrusive/list_hook.hpp>

#include "roce/recovery/dcqcn.h"
#include "roce/recovery/reorder_buffer.h"
#include "roce/recovery/response_pacer.h"
#include "roce/recovery/scoreboard.h"
#include "roce/wire/sack.h"

namespace uroce::roce::recovery {

/// The latest requests that a responder has held. Each is reported until later ones push it out, so
/// a lost report costs nothing.
class ArrivalLog {
 public:
  /// False if the PSNs do not follow those before. They fit in one range of a report.
  bool add(PsnRange psns) {
    if (size_ != 0 && ranges_[size_ - 1].end() == psns.first &&
        ranges_[size_ - 1].count + psns.count <= wire::Sack::kLongestRange) {
      ranges_[size_ - 1].count += psns.count;
      return true;
    }
    if (size_ == ranges_.size()) {
      std::copy(ranges_.begin() + 1, ranges_.end(), ranges_.begin());
      --size_;
    }
    ranges_[size_++] = psns;
    return false;
  }
  /// Forgets the ranges that do not lie behind the missing PSN.
  std::span<const PsnRange> behind(Psn missing) {
    const auto passed = std::ranges::remove_if(
        ranges_.begin(), ranges_.begin() + size_,
        [missing](const PsnRange& range) { return range.first - missing <= 0; });
    size_ -= passed.size();
    return {ranges_.data(), size_};
  }
  void clear() { size_ = 0; }

 private:
  std::array<PsnRange, wire::Sack::kMostRanges> ranges_;
  uint8_t size_ = 0;
};

/// What a responder knows of a hole in the requests of a standard peer.
struct GapState {
  /// When to stop taking the hole for reordering.
  Time nak_at = kNever;
  Time opened_at = kNever;
  /// How late packets have been seen to come. While it is not 0, only time proves a loss.
  Duration reorder_window{};
  /// The packet that filled the last hole with a NAK, if it looked like no resend, and how late.
  std::optional<Psn> late_psn;
  Duration lateness{};
  /// Resends in a row that asked for an ACK in mid-message, as only those of uroce 0.1 do.
  uint8_t asking_resends = 0;
  /// The last resend of a requester that is still going over what we had held.
  std::optional<Psn> resent_up_to;
  bool ack_before_nak = false;
};

/// What a QP keeps once it has met loss or congestion. Most never do, and so never pay for it.
struct LossState {
  explicit LossState(HoldPool& pool) : requests(pool), responses(pool) {}

  Dcqcn dcqcn;
  Time next_cnp{};

  ReorderBuffer requests;
  Time last_held_at{};
  ArrivalLog arrivals;
  GapState gap;

  ReorderBuffer responses;
  /// While a response is missing: the peer has executed all requests before this one.
  std::optional<Psn> executed;
};

/// As std::optional<Psn>, in half the space.
class OptionalPsn {
 public:
  OptionalPsn& operator=(Psn psn) {
    value_ = psn.value();
    return *this;
  }
  void reset() { value_ = kNone; }
  explicit operator bool() const { return value_ != kNone; }
  Psn operator*() const { return Psn(value_); }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  uint32_t value_ = kNone;
};

/// One end's part in the agreement on selective acknowledgement.
struct Agreement {
  static constexpr uint8_t kMostOffers = 6;

  /// 0 until an offer or an accept has been sent.
  wire::Nonce ours{};
  /// 0 until the peer has echoed ours.
  wire::Nonce theirs{};
  /// That of the latest offer, for the accept.
  wire::Nonce offered{};
  /// How far past a missing request the peer can hold others.
  uint32_t peer_reach : 24 = 1;
  uint8_t offers_left : 3 = kMostOffers;
  /// A short connection gains nothing, and so makes no offer.
  uint8_t psns_before_offer : 5 = 16;
};

struct Peer;

using ListHook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// Packets that are neither requests nor responses, as bits.
enum Control : uint8_t { kCnp = 1, kOffer = 2, kAccept = 4, kProbe = 8, kShare = 16 };

struct QpState {
  /// Null for an unreliable QP, and if there was no memory.
  Peer* peer = nullptr;
  std::unique_ptr<LossState> loss;
  Time probe_at = kNever;
  /// A report that echoes an earlier time is stale: no such probe is still unanswered.
  Time earliest_echo = kNever;
  /// The most PSNs that may be unacknowledged.
  uint32_t window_limit = 0;
  /// The QP's part of the packets in flight to its peer.
  uint32_t charged = 0;
  /// One past the latest request that is not a part.
  Psn ordered_end;
  /// This many more runs end with AckReq, even if no completion is wanted.
  uint16_t runs_that_must_ask = 0;
  /// Probes since the last answer. Each two double the probe timeout.
  uint8_t probes = 0;
  uint8_t controls_due = 0;
  /// Both ends have agreed on selective acknowledgement.
  bool is_selective = false;
  /// The oldest request is to be sent again, as a probe for a standard peer.
  bool resends_oldest = false;
  bool has_new_duplicates = false;
  bool has_round_trip : 1 = false;
  /// `probe_at` leaves the peer the time to delay its ACK.
  bool probe_allows_ack_delay : 1 = false;
  /// The requester has gone back, and ignores more signs of the same loss.
  bool ignores_gaps : 1 = false;
  /// A standard peer has answered the probe and nothing behind it.
  bool tail_is_suspect : 1 = false;
  /// The responder's outstanding NAK was for a gap.
  bool nak_was_for_gap : 1 = false;
  /// How many duplicates the responder has received, and how many the peer's has reported.
  uint16_t duplicates = 0;
  uint16_t peer_duplicates = 0;
  ListHook window_hook;
  /// Where the parts of READs end, for a peer that takes each part for a READ of its own.
  PooledQueue<Psn> part_ends;
  Scoreboard scoreboard;
  Agreement agreement;

  /// One past the PSNs of the unanswered probe to a standard peer.
  OptionalPsn probe_end;
  /// A NAK before this PSN may have been drawn by a probe.
  OptionalPsn probed_before;
  /// The timestamp of the peer's probe, for the next report.
  Time timestamp_to_echo{};

  /// DCQCN's rate; 0 while it sets no limit.
  [[nodiscard]] uint32_t kilobits_per_second() const {
    return loss ? loss->dcqcn.kilobits_per_second() : 0;
  }
};

}  // namespace uroce::roce::recovery
