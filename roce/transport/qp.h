// All that an engine keeps for one queue pair.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <boost/intrusive/set_hook.hpp>
#include <memory>

#include "roce/resource/completion_queue.h"
#include "roce/resource/work_queue.h"
#include "roce/transport/counters.h"
#include "roce/transport/pacer.h"
#include "roce/transport/path.h"
#include "roce/transport/trouble.h"

namespace uroce::roce {

/// What ibv_modify_qp sets, apart from the paths and PSNs.
struct QpAttributes {
  QpNumber peer{};
  uint32_t qkey = 0;
  uint32_t access = 0;
  uint32_t rate_limit = 0;
  /// UD never sets it, and so fits any datagram in one packet.
  uint8_t path_mtu = IBV_MTU_4096;
  uint8_t pkey_index = 0;
  uint8_t timeout = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry = 0;
  uint8_t min_rnr_timer = 0;
  uint8_t max_reads_out = 0;
  uint8_t max_reads_in = 0;
  uint8_t migration = IBV_MIG_MIGRATED;
  bool notify_drained = false;

  [[nodiscard]] uint32_t mtu_shift() const { return 7U + path_mtu; }
  [[nodiscard]] uint32_t mtu() const { return 1U << mtu_shift(); }

  /// An empty message is one packet too.
  [[nodiscard]] uint32_t packets_for(uint32_t length) const {
    return length == 0 ? 1 : ((length - 1) >> mtu_shift()) + 1;
  }

  /// How much of a message the packet at `index` carries.
  [[nodiscard]] uint32_t payload_of(uint32_t index, uint32_t length) const {
    return std::min(mtu(), length - (index << mtu_shift()));
  }
};

struct AlternatePath {
  AddressVector vector;
  IpAddress source;
  uint8_t pkey_index = 0;
  uint8_t timeout = 0;
};

/// In the send queue, head <= next <= begun <= tail, and unacknowledged <= next_psn <= end_psn.
/// No packet is kept: to go back is to move `next` and `next_psn` and build them again.
struct RequesterState {
  /// The request that next_psn belongs to.
  uint32_t next = 0;
  /// The first request that has no PSNs yet.
  uint32_t begun = 0;
  /// The oldest open PSN. It belongs to the request at the head.
  Psn unacknowledged;
  Psn next_psn;
  /// One past the highest PSN ever sent.
  Psn end_psn;
  /// How many begun requests need a receive, and how many the peer has receives for.
  uint32_t receives_used = 0;
  uint32_t receives_promised = 0;
  bool credits_known = false;
  bool waits_for_rnr = false;
  /// It has gone back, and ignores more signs of the same loss.
  bool recovering = false;
  /// It is sending only a run again, and then goes on where it was.
  bool in_run = false;
  /// Its turn for room in the peer's window has come.
  bool has_place = false;
  /// The timed packet is itself a resend.
  bool times_resend = false;
  /// A probe has gone since, so the answer may have waited for that.
  bool timing_is_unsure = false;
  uint8_t reads_in_flight = 0;
  uint8_t retries_spent = 0;
  uint8_t rnr_retries_spent = 0;
  Wait waiting_for = Wait::nothing;
  /// Of the RNR wait if there is one, or else of the ACK timeout.
  Time deadline = kNever;

  Time probe_at = kNever;

  /// One packet at a time is timed.
  Time timed_at = kNever;
  Psn timed_psn;
  uint32_t round_trip_ns = 0;
  /// Its part of the packets in flight to its peer.
  uint32_t charged = 0;

  [[nodiscard]] uint32_t outstanding() const { return end_psn.since(unacknowledged); }
};

/// A READ, atomic, FLUSH or ATOMIC WRITE, kept to be answered, and answered again.
struct Reply {
  wire::Operation operation{};
  /// It has gone out whole at least once, so the requester may be done with it.
  bool answered = false;
  Psn first_psn;
  uint32_t packets = 0;
  /// Packets from `next` up to `end` are due, in a run that began at `start`.
  uint32_t start = 0;
  uint32_t next = 0;
  uint32_t end = 0;
  /// Where to go on once a run that fills a hole has gone; 0 if nowhere.
  uint32_t resume = 0;
  uint32_t msn = 0;
  Serial pd{};
  RemoteRange range{};
  uint64_t original = 0;
};

struct ResponderState {
  Psn expected;
  uint32_t msn = 0;

  /// The SEND or WRITE that is under way, or unknown.
  wire::Operation operation = wire::Operation::unknown;
  bool holds_receive = false;
  bool answer_due = false;
  /// Of the ACK or NAK that is due.
  uint8_t syndrome = 0;
  /// It has sent a NAK, and says no more until the expected PSN comes.
  bool quiet = false;
  /// That NAK was for a gap.
  bool gap_reported = false;
  bool established = false;
  /// The program answered the last message before it polled again.
  bool converses = false;
  /// The PSNs of the latest reply are not from before they wrapped. Never set in textbook mode.
  bool reply_is_recent = false;
  /// Set if a fatal NAK is due. The QP fails once the replies before it have gone.
  Cause failure = Cause::none;
  uint8_t reply_slots = 0;
  uint32_t received = 0;
  /// The RETH of the WRITE that is under way.
  MemoryKey key{};
  uint32_t length = 0;
  uint32_t xrc_srq = 0;
  uint64_t address = 0;
  Serial xrc_srq_serial{};

  /// A ring of the latest replies. Those before `next_reply` have nothing due.
  std::unique_ptr<Reply[]> replies;  // NOLINT(*-avoid-c-arrays)
  uint32_t next_reply = 0;
  uint32_t end_reply = 0;

  [[nodiscard]] bool replies_due() const { return next_reply != end_reply; }
  [[nodiscard]] Reply& reply(uint32_t index) const { return replies[index & (reply_slots - 1U)]; }
};

class Engine;
struct Peer;

struct Qp {
  using Unlinking = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
  using ListHook = boost::intrusive::list_member_hook<Unlinking>;
  using TreeHook =
      boost::intrusive::set_member_hook<Unlinking, boost::intrusive::optimize_size<true>>;

  Engine* engine = nullptr;
  QpNumber number{};
  ibv_qp_type type = IBV_QPT_RC;
  /// Posters read it without the engine's lock.
  std::atomic<ibv_qp_state> state = IBV_QPS_RESET;
  wire::Transport transport = wire::Transport::rc;
  bool signals_all = false;
  /// Why it is in ERR or SQE.
  Cause cause = Cause::none;
  /// It has lost a completion, and fails as soon as the engine is between packets.
  bool overran = false;
  Serial serial{};
  /// For the receiving side of XRC, its domain: there each SRQ brings its own PD.
  Serial pd{};
  QpAttributes attributes;

  SendQueue sends;
  RequesterState requester;
  Pacer pacer;
  CompletionQueue* send_cq = nullptr;

  /// With an SRQ it is one deep, and holds the receive that was taken from there.
  ReceiveQueue receives;
  ResponderState responder;
  CompletionQueue* receive_cq = nullptr;
  SharedReceiveQueue* srq = nullptr;

  Path path;
  std::unique_ptr<AlternatePath> alternate;
  /// Null if no delay window applies.
  Peer* peer = nullptr;
  std::unique_ptr<Trouble> trouble;
  QpCounters counters;

  // Its places in the scheduler.
  ListHook turn_hook;
  ListHook answer_hook;
  ListHook window_hook;
  TreeHook timer_hook;
  Time wake_at{};
  Qp* next_doorbell = nullptr;
  std::atomic<bool> doorbell_rung = false;

  /// Points the path at `vector`, whose static rate may be lower than the QP's own limit.
  void aim(const AddressVector& vector, const IpAddress& source) {
    path.aim(vector, source);
    apply_rate(pacer.burst_bytes());
  }
  void apply_rate(uint32_t burst_bytes) { pacer.set(lowest_rate(), burst_bytes); }
  void follow_dcqcn() { pacer.adjust(lowest_rate()); }
  [[nodiscard]] uint32_t lowest_rate() const {
    // Less one, a 0 for no limit is the highest rate of all.
    const uint32_t congested = trouble ? trouble->dcqcn.kilobits_per_second() : 0;
    return std::min({attributes.rate_limit - 1, path.vector().kilobits_per_second() - 1,
                     congested - 1}) +
           1;
  }

  /// Among thousands of busy QPs, each is out of the cache when its time comes.
  void prefetch() const {
    for (size_t at = 0; at < sizeof(Qp); at += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(this) + at);
    }
  }

  [[nodiscard]] bool is_reliable() const {
    return transport == wire::Transport::rc || transport == wire::Transport::xrc;
  }
  [[nodiscard]] bool shares_receives() const { return srq != nullptr || type == IBV_QPT_XRC_RECV; }
  [[nodiscard]] bool is_receiving() const {
    const ibv_qp_state now = state;
    return now >= IBV_QPS_RTR && now <= IBV_QPS_SQE;
  }
  [[nodiscard]] bool is_draining() const {
    return state == IBV_QPS_SQD && sends.head() != requester.begun;
  }
};

}  // namespace uroce::roce
