#include "roce/resource/memory.h"
#include "roce/transport/responder.h"

namespace uroce::roce {
namespace {

using wire::Operation;

constexpr uint32_t kWordSize = sizeof(uint64_t);

RemoteRange range_of(const wire::Reth& reth) {
  return {MemoryKey{uint32_t{reth.key}}, reth.address, reth.length};
}

/// Whether `asked` is a part of the READ that starts `skipped` packets in.
bool resumes(const Reply& read, const RemoteRange& asked, uint32_t skipped,
             const QpAttributes& attributes) {
  const uint64_t offset = uint64_t{skipped} << attributes.mtu_shift();
  const uint64_t left = read.range.size - offset;
  if (left == 0) return asked.size == 0;
  const bool whole_packets = asked.size != 0 && asked.size % attributes.mtu() == 0;
  return asked.key == read.range.key && asked.address == read.range.address + offset &&
         (asked.size == left || (asked.size < left && whole_packets));
}

}  // namespace

Cause Responder::execute_with_reply() {
  // The requester cannot be done with a reply that has never left.
  if (state_.reply_slots == 0) return Cause::too_many_reads;
  Reply& slot = state_.reply(state_.end_reply);
  if (slot.packets != 0 && !slot.answered) return Cause::too_many_reads;

  Reply reply{.operation = info_.operation, .first_psn = state_.expected, .packets = 1, .pd = pd_};
  const Cause cause = [&] {
    if (info_.operation == Operation::read) return accept_read(reply);
    return info_.operation == Operation::flush ? execute_flush() : execute_atomic(reply);
  }();
  if (cause != Cause::none) return cause;

  state_.expected += reply.packets;
  reply.msn = state_.msn = (state_.msn + 1) & kMask24;
  reply.end = reply.packets;
  slot = reply;
  state_.reply_is_recent = engine_.options().repairs;
  if (++state_.end_reply - state_.next_reply > state_.reply_slots) ++state_.next_reply;
  // The reply acknowledges all that came before it.
  state_.answer_due = false;
  engine_.scheduler().give_turn(qp_);
  return Cause::none;
}

Cause Responder::accept_read(Reply& reply) const {
  if (!qp_allows(IBV_ACCESS_REMOTE_READ)) return Cause::qp_rights;
  reply.range = range_of(packet_.reth());
  if (reply.range.size > wire::kMaxMessageSize) return Cause::request_length;
  reply.packets = qp_.attributes.packets_for(static_cast<uint32_t>(reply.range.size));
  const auto held = hold(reply.range.key);
  return reply.range.size == 0 ? Cause::none : check(reply.range, IBV_ACCESS_REMOTE_READ).denial;
}

Cause Responder::execute_atomic(Reply& reply) const {
  const bool is_write = info_.operation == Operation::atomic_write;
  const uint32_t rights = is_write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC;
  if (!qp_allows(rights)) return Cause::qp_rights;
  const wire::AtomicEth operands = is_write ? wire::AtomicEth{} : packet_.atomic();
  const RemoteRange range =
      is_write ? range_of(packet_.reth())
               : RemoteRange{MemoryKey{uint32_t{operands.key}}, operands.address, kWordSize};
  if (is_write && (range.size != kWordSize || packet_.size() != kWordSize)) {
    return Cause::request_length;
  }
  if (range.address % kWordSize != 0) return Cause::misaligned;
  const auto held = hold(range.key);
  const AccessResult permit = check(range, rights);
  if (permit.denial != Cause::none) return permit.denial;
  uint8_t* word = permit.entry->at(range.address);
  // A region's IOVA need not be aligned as its memory is.
  if (reinterpret_cast<uintptr_t>(word) % kWordSize != 0) return Cause::misaligned;

  bool done = false;
  if (is_write) {
    done = memory::write_atomically(word, load<uint64_t>(packet_.payload.data()));
  } else if (info_.operation == Operation::fetch_add) {
    done = memory::fetch_add(word, operands.swap_or_add, reply.original);
  } else {
    done = memory::compare_swap(word, operands.compare, operands.swap_or_add, reply.original);
  }
  return done ? Cause::none : Cause::remote_fault;
}

Cause Responder::execute_flush() const {
  const wire::Feth feth = packet_.feth();
  const uint32_t placement = feth.placement();
  if (placement == 0 || placement > (wire::Feth::kGlobal | wire::Feth::kPersistent) ||
      feth.selectivity() > wire::Feth::kWholeRegion) {
    return Cause::request_opcode;
  }
  const uint32_t rights = ((placement & wire::Feth::kGlobal) != 0 ? kAccessFlushGlobal : 0) |
                          ((placement & wire::Feth::kPersistent) != 0 ? kAccessFlushPersistent : 0);
  if (!qp_allows(rights)) return Cause::qp_rights;

  RemoteRange range = range_of(packet_.reth());
  const auto held = hold(range.key);
  if (feth.selectivity() == wire::Feth::kWholeRegion) {
    const KeyEntry* grant = engine_.resources().keys.find(range.key);
    if (grant == nullptr) return Cause::remote_key;
    range = {range.key, grant->iova, grant->length};
  } else if (range.size == 0) {
    return Cause::none;
  }
  memory::make_visible();
  return check(range, rights).denial;
}

// A READ is read again; the others only get their saved answer, as they must not run twice.
void Responder::replay() {
  for (uint32_t age = 1; age <= state_.reply_slots; ++age) {
    const uint32_t index = state_.end_reply - age;
    Reply& reply = state_.reply(index);
    const uint32_t skipped = packet_.bth.psn().since(reply.first_psn);
    if (skipped >= reply.packets) continue;
    if (reply.operation != info_.operation) break;

    uint32_t end = 1;
    if (reply.operation == Operation::read) {
      const RemoteRange asked = range_of(packet_.reth());
      if (!resumes(reply, asked, skipped, qp_.attributes)) break;
      end = skipped + qp_.attributes.packets_for(static_cast<uint32_t>(asked.size));
    }
    const bool under_way = reply.next != reply.end;
    if (under_way && reply.resume == 0 && end < reply.next && reply.end == reply.packets) {
      // Only a hole is wanted, so what lies between it and here has arrived.
      reply.resume = reply.next;
      reply.end = end;
    } else {
      reply.end = under_way ? std::max(reply.end, end) : end;
    }
    if (!under_way || skipped <= reply.next) reply.start = reply.next = skipped;
    if (age > state_.end_reply - state_.next_reply) state_.next_reply = index;
    return engine_.scheduler().give_turn(qp_);
  }
  engine_.count(Counter::rx_forgotten_duplicate);
}

}  // namespace uroce::roce
