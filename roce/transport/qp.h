// All that an engine keeps for one queue pair.
#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>
#include <vector>

#include "roce/recovery/state.h"
#include "roce/resource/completion_queue.h"
#include "roce/resource/read_cache.h"
#include "roce/resource/work_queue.h"
#include "roce/transport/counters.h"
#include "roce/transport/pacer.h"
#include "roce/transport/path.h"

namespace uroce::roce {

/// What ibv_modify_qp sets, apart from the paths and PSNs. Packing keeps an idle QP within 1 KiB.
struct [[gnu::packed]] QpAttributes {
  QpNumber peer{};
  uint32_t qkey = 0;
  uint32_t access = 0;
  /// In bytes. UD never sets it, and so fits any datagram in one packet.
  uint16_t path_mtu = wire::kMaxPathMtu;
  uint8_t pkey_index = 0;
  uint8_t timeout = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry = 0;
  uint8_t min_rnr_timer = 0;
  uint8_t max_reads_out = 0;
  uint8_t max_reads_in = 0;
  uint8_t migration : 2 = IBV_MIG_MIGRATED;
  bool notify_drained : 1 = false;

  [[nodiscard]] uint32_t mtu_shift() const { return __builtin_ctz(path_mtu); }

  [[nodiscard]] uint32_t packets_for(uint32_t length) const {
    return wire::packets_for(length, mtu_shift());
  }

  /// How much of a message the packet at `index` carries.
  [[nodiscard]] uint32_t payload_of(uint32_t index, uint32_t length) const {
    return std::min<uint32_t>(path_mtu, length - (index << mtu_shift()));
  }
};

struct AlternatePath {
  AddressVector vector;
  IpAddress source;
  uint8_t pkey_index = 0;
  uint8_t timeout = 0;
};

/// In the send queue, head <= next <= begun <= tail, and unacknowledged <= next_psn <= end_psn.
/// No packet is kept: to resend, the requester moves `next` and `next_psn` back and builds the
/// packets again.
struct RequesterState {
  /// The request that next_psn belongs to.
  uint32_t next = 0;
  /// The first request that has no PSNs yet.
  uint32_t begun = 0;
  /// The oldest PSN that is not acknowledged. It belongs to the request at the head.
  Psn unacknowledged;
  Psn next_psn;
  /// One past the highest PSN ever sent.
  Psn end_psn;
  /// One past the highest PSN that asked for an ACK or needs a response.
  Psn ack_request_end;
  /// End-to-end credits: how many begun requests need a receive, and how many of those the peer
  /// has receives for.
  uint32_t receives_used = 0;
  uint32_t receives_promised = 0;
  /// Of the RNR wait if there is one, or else of the ACK timeout. For UD, the time until which
  /// completions wait for `unresolved_datagrams`.
  Time deadline = kNever;
  /// How many of the QP's datagrams are in the neighbour queue.
  uint16_t unresolved_datagrams = 0;
  /// While the last run is open: how many more PSNs it may take without asking for an ACK. Whatever
  /// may change what recovery would allow must call close_run().
  uint8_t unasked_left = 0;
  bool credits_known : 1 = false;
  bool waits_for_rnr : 1 = false;
  uint8_t reads_in_flight = 0;
  uint8_t retries_spent = 0;
  uint8_t rnr_retries_spent : 4 = 0;
  /// How many bytes of the next READ response were placed with the last, as that one's overlap.
  uint8_t overlap : 4 = 0;
  Wait waiting_for = Wait::nothing;
  /// Of the READ at the head.
  SplitWord split_word;

  void close_run() { unasked_left = 0; }
  [[nodiscard]] uint32_t outstanding() const { return end_psn.since(unacknowledged); }
  /// Whether next_psn is beyond `psn`, which is not before `unacknowledged`.
  [[nodiscard]] bool has_passed(Psn psn) const {
    return next_psn.since(unacknowledged) > psn.since(unacknowledged);
  }
  [[nodiscard]] bool has_credits() const {
    return !credits_known || static_cast<int32_t>(receives_promised - receives_used) > 0;
  }
  /// Whether the peer must answer at once. If not, it may delay its ACK by kAckDelay.
  [[nodiscard]] bool awaits_ack() const { return ack_request_end != unacknowledged; }
};

/// A responder resource: a READ, atomic, FLUSH or ATOMIC WRITE, kept so that its response can be
/// sent, and sent again if the request is repeated.
struct Response {
  wire::Operation operation{};
  /// The whole response has been sent at least once, so the requester may be done with it.
  bool was_sent = false;
  /// A part of a READ (doc/sack.md). Parts may overlap, so an unsent one may no longer be needed.
  bool is_part = false;
  /// The next PSN after this part belongs to the same READ.
  bool continues = false;
  Psn first_psn;
  uint32_t packets = 0;
  /// Packets from `next` up to `end` are to be sent. The packet at `start` is marked First.
  uint32_t start = 0;
  uint32_t next = 0;
  uint32_t end = 0;
  /// Where to go on once a part that was asked for again has been sent; 0 if nowhere.
  uint32_t resume = 0;
  uint32_t msn = 0;
  Serial pd{};
  RemoteRange range{};
  uint64_t original = 0;
};

struct QueuedResponse : Response {
  /// Of a part.
  recovery::Departure departure;
};

/// Header prediction, as in TCP. An RC request that has these fields, the path's addresses and the
/// expected PSN would pass the checks on its QP and its sequence as the last one did. Whatever may
/// change their outcome resets the prediction, so that it matches no packet.
struct Prediction {
  /// The first two bytes of the IP header, which hold the version and the ECN bits.
  uint16_t ip_start = 0;
  /// In network byte order.
  uint16_t pkey = 0;
};

struct ResponderState {
  Psn expected;
  /// The message sequence number, in its low 24 bits.
  uint32_t msn = 0;

  /// The SEND or WRITE that is under way, or unknown.
  wire::Operation operation = wire::Operation::unknown;
  /// The receive at the front of the QP's receive queue belongs to the message under way.
  bool holds_receive = false;
  /// An ACK or NAK with this syndrome is to be sent.
  bool ack_pending = false;
  uint8_t syndrome = 0;
  /// A message has ended that no ACK or response has covered yet, and that did not ask for one.
  bool ack_delayed = false;
  /// The responder has sent a NAK, and sends no other until the expected PSN comes.
  bool nak_outstanding = false;
  bool established = false;
  /// Set if a fatal NAK is pending. The QP fails once the responses before it have been sent.
  Cause failure = Cause::none;
  uint8_t response_slots = 0;
  /// The PSNs have not wrapped since the latest response. Never set in textbook mode.
  bool response_is_recent = false;
  /// New completions join RareState::withheld. It is set whenever that is not empty.
  bool withholds_completions = false;

  /// How many bytes of the message under way have been placed.
  uint32_t received = 0;
  /// The RETH of the WRITE under way.
  MemoryKey write_key{};
  uint32_t write_length = 0;
  uint64_t write_address = 0;
  Time last_request_at{};

  /// A ring of the latest responses. Those before `next_response` have nothing left to send.
  uint32_t next_response = 0;
  uint32_t end_response = 0;
  std::unique_ptr<Response[]> responses;  // NOLINT(*-avoid-c-arrays)
  /// The parts of READs, which take no place in the ring, and whatever must go after them.
  recovery::PooledQueue<QueuedResponse> queued_responses;

  SplitWord split_word;

  [[nodiscard]] bool has_responses_to_send() const {
    return next_response != end_response || !queued_responses.empty();
  }
  [[nodiscard]] Response& response(uint32_t index) const {
    return responses[index & (response_slots - 1U)];
  }
};

/// The completion of a receive whose ACK cannot be sent yet.
struct WithheldCompletion {
  Completion completion;
  /// Of the message's last packet.
  Psn psn;
  /// The last packet had AckReq. If not, the completion waits only for those before it.
  bool asks_for_ack;
  /// For XRC, the SRQ whose CQ gets it.
  uint32_t xrc_srq;
  Serial xrc_srq_serial;
};

/// An ACK that goes ahead of the QP's responses, or though the QP has failed.
struct EarlyAck {
  Psn psn;
  uint32_t msn;
};

/// What most QPs never need. It is allocated at first use, which keeps an idle QP under 1 KiB.
struct RareState {
  /// The QP's event counters, except the two for ACKs, which are in Qp itself.
  QpEventCounters events{};
  /// The program's, in kilobits per second; 0 for none.
  uint32_t rate_limit = 0;
  Pacer pacer;
  std::unique_ptr<AlternatePath> alternate;
  /// The SRQ that the XRC message under way named.
  uint32_t xrc_srq = 0;
  Serial xrc_srq_serial{};
  /// In the order of their PSNs.
  std::vector<WithheldCompletion> withheld;
  std::optional<EarlyAck> early_ack;
  ReadCache read_cache;
};

/// Which of the scheduler's lists holds a QP's `ack_hook`.
enum class AckList : uint8_t { none, delayed, urgent };

/// The fields are in the order of their use: by every packet, by a requester, by a responder, and
/// by no packet. So a packet touches few cache lines.
struct Qp {
  using ListHook = recovery::ListHook;

  QpNumber number{};
  ibv_qp_type type = IBV_QPT_RC;
  /// Threads that post read it without the engine's lock.
  std::atomic<ibv_qp_state> state = IBV_QPS_RESET;
  wire::Transport transport = wire::Transport::rc;
  uint8_t engine_index = 0;
  /// Added to the flags of each send request. It has IBV_SEND_SIGNALED if sq_sig_all was set.
  uint8_t implied_send_flags = 0;
  /// The QP has lost a completion, and fails as soon as the engine is between packets.
  bool overran = false;
  /// For the receiving side of XRC, its domain: there each SRQ brings its own PD.
  Serial pd{};
  [[no_unique_address]] QpAttributes attributes;
  /// A bit for each enum ibv_wr_opcode that this type of QP has.
  uint16_t opcodes = 0;
  /// The pacer in `rare` holds the QP to a rate.
  bool is_paced = false;
  AckList ack_list = AckList::none;
  /// Why the QP is in ERR or SQE.
  Cause cause = Cause::none;
  std::atomic<bool> doorbell_rung = false;
  Prediction prediction;
  Path path;
  Traffic sent;
  Traffic received;

  recovery::QpState recovery;
  SendQueue sends;
  RequesterState requester;
  CompletionQueue* send_cq = nullptr;
  ListHook turn_hook;
  /// When the timer wheel wakes the QP.
  Time wake_at = kNever;
  ListHook timer_hook;

  ListHook ack_hook;
  ResponderState responder;
  /// With an SRQ it is one deep, and holds the receive that was taken from there.
  ReceiveQueue receives;
  CompletionQueue* receive_cq = nullptr;
  SharedReceiveQueue* srq = nullptr;
  Serial serial{};

  uint32_t acks_queued = 0;
  uint32_t acks_sent = 0;

  std::unique_ptr<RareState> rare;
  Qp* next_doorbell = nullptr;

  /// Null if there is no memory for it.
  RareState* make_rare() {
    if (!rare) rare.reset(new (std::nothrow) RareState);
    return rare.get();
  }
  /// Null unless one is loaded.
  [[nodiscard]] const AlternatePath* alternate() const {
    return rare ? rare->alternate.get() : nullptr;
  }
  [[nodiscard]] QpEventCounters events() const {
    QpEventCounters all = rare ? rare->events : QpEventCounters{};
    all[static_cast<size_t>(Counter::acks_queued)] = acks_queued;
    all[static_cast<size_t>(Counter::acks_sent)] = acks_sent;
    return all;
  }
  void count(Counter counter, uint32_t amount) {
    if (counter == Counter::acks_queued) {
      acks_queued += amount;
    } else if (counter == Counter::acks_sent) {
      acks_sent += amount;
    } else if (static_cast<size_t>(counter) < kQpCounterNames.size()) {
      count_rare(counter, amount);
    }
  }

  /// Must follow each change to the QP's attributes, and to the table of P_Keys.
  void apply_attributes(std::span<const uint16_t> pkeys) {
    path.set_bth(attributes.migration == IBV_MIG_MIGRATED ? wire::Bth::kMigrated : 0,
                 pkeys[attributes.pkey_index], value_of(attributes.peer));
    requester.close_run();
    prediction = {};
  }
  /// Points the path at `vector`, whose static rate may be lower than the QP's own limit.
  void set_path(const AddressVector& vector, const IpAddress& source) {
    path.set(vector, source);
    prediction = {};
    apply_rate();
  }
  /// Brings the pacer in line with the lowest of the QP's rate limits.
  void apply_rate() {
    requester.close_run();
    const uint32_t rate = lowest_rate();
    if (rate != 0) make_rare();
    is_paced = rare && rate != 0;
    if (rare) rare->pacer.set_rate(rate);
  }
  /// As apply_rate(), but a pause that has begun runs its course.
  void adjust_rate() {
    requester.close_run();
    const uint32_t rate = lowest_rate();
    is_paced = rate != 0 && make_rare() != nullptr;
    if (is_paced) rare->pacer.adjust(rate);
  }
  [[nodiscard]] uint32_t rate_limit() const { return rare ? rare->rate_limit : 0; }
  [[nodiscard]] uint32_t lowest_rate() const {
    // A rate of 0 is no limit. Subtracting 1 makes it the highest rate of all.
    return std::min({rate_limit() - 1, path.vector().kilobits_per_second() - 1,
                     recovery.kilobits_per_second() - 1}) +
           1;
  }

  // With thousands of busy QPs, a QP's state has left the CPU's cache before its next packet.
  // A turn begins with the responder, which may have something to send too.
  void prefetch_for_sending() const { prefetch_before<&Qp::receives>(); }
  void prefetch_next_requests() const { sends.prefetch(requester.next, sends.tail()); }
  void prefetch_for_receiving() const { prefetch_before<&Qp::rare>(); }

  [[nodiscard]] bool is_reliable() const {
    return transport == wire::Transport::rc || transport == wire::Transport::xrc;
  }
  [[nodiscard]] bool shares_receives() const { return srq != nullptr || type == IBV_QPT_XRC_RECV; }
  [[nodiscard]] bool is_receiving() const {
    const ibv_qp_state now = state.load(std::memory_order_relaxed);
    return now >= IBV_QPS_RTR && now <= IBV_QPS_SQE;
  }
  [[nodiscard]] bool is_sending() const {
    const ibv_qp_state now = state.load(std::memory_order_relaxed);
    return now == IBV_QPS_RTS || now == IBV_QPS_SQD;
  }
  [[nodiscard]] bool is_draining() const {
    return state == IBV_QPS_SQD && sends.head() != requester.begun;
  }

 private:
  [[gnu::noinline]] void count_rare(Counter counter, uint32_t amount) {
    if (make_rare() != nullptr) rare->events[static_cast<size_t>(counter)] += amount;
  }

  template <auto kField>
  [[gnu::always_inline]] void prefetch_before() const {
    const auto* start = reinterpret_cast<const char*>(this);
    const ptrdiff_t size = reinterpret_cast<const char*>(&(this->*kField)) - start;
#pragma GCC unroll 16
    for (ptrdiff_t at = 0; at < size; at += 64) __builtin_prefetch(start + at);
  }
};

/// Prefetches for a list of QPs that are about to send, and is called as each takes its turn: the
/// work requests of the next QP, and the state of the QP after that.
template <class Iterator>
void prefetch_senders(Iterator next, const Iterator& end) {
  if (next == end) return;
  next->prefetch_next_requests();
  if (++next != end) next->prefetch_for_sending();
}

template <Qp::ListHook Qp::* Hook>
using QpList = boost::intrusive::list<Qp, boost::intrusive::member_hook<Qp, Qp::ListHook, Hook>,
                                      boost::intrusive::constant_time_size<false>>;

}  // namespace uroce::roce
