#include "roce/transport/responder_run.h"

#include "roce/resource/memory.h"
#include "roce/transport/completions.h"
#include "roce/transport/responder.h"
#include "roce/wire/syndrome.h"

namespace uroce::roce {
namespace {

class Run {
 public:
  Run(Engine& engine, Qp& qp, uint16_t vlan)
      : engine_(engine),
        qp_(qp),
        state_(qp.responder),
        keys_(engine.resources().keys),
        vlan_(vlan),
        mtu_(qp.attributes.mtu()),
        operation_(state_.operation),
        received_(state_.received) {}

  size_t execute(std::span<const wire::Follower> followers) {
    const Psn first = state_.expected;
    uint32_t count = 0;
    uint32_t asked = 0;
    for (const wire::Follower& packet : followers) {
      if (packet.psn() != first + count || !execute(packet)) break;
      ++count;
      asked += packet.ack_request_and_psn / wire::Bth::kAckRequest;
    }
    if (count == 0) return 0;
    state_.expected = first + count;
    state_.operation = operation_;
    state_.received = received_;
    state_.msn = (state_.msn + writes_ + sends_) & kMask24;
    state_.syndrome = wire::kAck;
    engine_.note_writes_placed(writes_);
    if (asked != 0 && qp_.is_reliable()) {
      engine_.count(qp_, Counter::acks_queued, asked - 1);
      owe(engine_, qp_, wire::kAck);
    }
    return count;
  }

 private:
  using Operation = wire::Operation;

  bool execute(const wire::Follower& packet) {
    const wire::OpcodeInfo info = packet.info();
    const uint32_t size = packet.payload_size;
    const bool is_write = info.operation == Operation::write;
    if ((!is_write && info.operation != Operation::send) || info.extra != wire::Extra::none ||
        operation_ != (info.first() ? Operation::unknown : info.operation) ||
        (info.last() ? size == 0 || size > mtu_ : size != mtu_)) {
      return false;
    }
    if (info.first() || buffer_ == nullptr) {
      buffer_ = is_write ? find_target(packet, info) : find_receive();
      if (buffer_ == nullptr) return false;
    }
    const uint32_t offset = info.first() ? 0 : received_;
    const uint32_t left = length_ - offset;
    if (size > left || (is_write && (size == left) != info.last())) return false;

    const Bytes payload(packet.transport + info.size, size);
    if (!(info.last() ? memory::place(buffer_ + offset, payload)
                      : memory::copy(buffer_ + offset, payload))) {
      return false;
    }
    received_ = offset + size;
    operation_ = info.last() ? Operation::unknown : info.operation;
    if (is_write) {
      writes_ += info.last() ? 1 : 0;
    } else {
      end_send_packet(packet, info.last());
    }
    return true;
  }

  uint8_t* find_target(const wire::Follower& packet, const wire::OpcodeInfo& info) {
    RemoteRange range{state_.key, state_.address, state_.length};
    if (info.first()) {
      const uint8_t* reth = packet.transport + sizeof(wire::Bth);
      range = {MemoryKey{uint32_t{load<Be32>(reth + offsetof(wire::Reth, key))}},
               load<Be64>(reth + offsetof(wire::Reth, address)),
               load<Be32>(reth + offsetof(wire::Reth, length))};
      // Another process may be able to write to the frame, so it is read only once.
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    if (region_ == nullptr || region_->key != range.key) {
      region_ = keys_.find(range.key);
      if (region_ == nullptr || region_->kind != KeyEntry::Kind::region || region_->pd != qp_.pd ||
          (region_->access & qp_.attributes.access & IBV_ACCESS_REMOTE_WRITE) == 0) {
        return nullptr;
      }
    }
    if (range.size > wire::kMaxMessageSize || !region_->covers(range.address, range.size)) {
      return nullptr;
    }
    length_ = static_cast<uint32_t>(range.size);
    if (info.position == wire::Position::first) {
      state_.key = range.key;
      state_.address = range.address;
      state_.length = length_;
    }
    return region_->at(range.address);
  }

  uint8_t* find_receive() {
    if (qp_.srq != nullptr || qp_.receives.empty()) return nullptr;
    const ReceiveRequest& receive = qp_.receives.front();
    length_ = receive.length;
    if (receive.sge_count != 1) return nullptr;
    return keys_.plain_memory(receive.sges().front(), qp_.pd, IBV_ACCESS_LOCAL_WRITE);
  }

  void end_send_packet(const wire::Follower& packet, bool last) {
    state_.holds_receive = true;
    if (!last) return;
    ++sends_;
    end_receive(
        engine_, qp_, *qp_.receive_cq,
        {.opcode = IBV_WC_RECV, .byte_len = received_, .src_qp = value_of(qp_.attributes.peer)},
        (packet.flags & wire::Bth::kSolicited) != 0, vlan_);
  }

  Engine& engine_;
  Qp& qp_;
  ResponderState& state_;
  const KeyTable& keys_;
  const uint16_t vlan_;
  const uint32_t mtu_;
  Operation operation_;
  uint32_t received_;
  /// Where the message goes, and how long it may be.
  uint8_t* buffer_ = nullptr;
  uint32_t length_ = 0;
  /// Only a control verb can revoke a region, and none runs during a poll.
  const KeyEntry* region_ = nullptr;
  uint32_t writes_ = 0;
  uint32_t sends_ = 0;
};

}  // namespace

[[gnu::flatten]] size_t execute_run(Engine& engine, Qp& qp,
                                    std::span<const wire::Follower> followers, uint16_t vlan) {
  const ResponderState& state = qp.responder;
  if (state.quiet || state.failure != Cause::none || qp.transport == wire::Transport::xrc ||
      (qp.trouble && qp.trouble->gap.is_open())) {
    return 0;
  }
  return Run(engine, qp, vlan).execute(followers);
}

}  // namespace uroce::roce
