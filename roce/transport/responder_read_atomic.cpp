#include "roce/recovery/recovery.h"
#include "roce/resource/memory.h"
#include "roce/transport/responder.h"
#include "roce/transport/response_sender.h"

namespace uroce::roce {
namespace {

using wire::Operation;

constexpr uint32_t kWordSize = sizeof(uint64_t);

RemoteRange range_of(const wire::Reth& reth) {
  return {MemoryKey{uint32_t{reth.key}}, reth.address, reth.length};
}

/// Whether `asked` is a part of the READ that starts `skipped` packets in.
bool resumes(const Response& read, const RemoteRange& asked, uint32_t skipped,
             const QpAttributes& attributes) {
  const uint64_t offset = uint64_t{skipped} << attributes.mtu_shift();
  const uint64_t left = read.range.size - offset;
  if (left == 0) return asked.size == 0;
  const bool whole_packets = asked.size != 0 && asked.size % attributes.path_mtu == 0;
  return asked.key == read.range.key && asked.address == read.range.address + offset &&
         (asked.size == left || (asked.size < left && whole_packets));
}

}  // namespace

[[gnu::noinline]] Cause Responder::execute_with_response() {
  // A responder resource is reused only after its response has been sent in full.
  if (state_.response_slots == 0) return Cause::too_many_reads;
  protect_pending_ack(context_, qp_);
  if (recovery::is_read_part(qp_, packet_)) return execute_part();
  Response& slot = state_.response(state_.end_response);
  if (slot.packets != 0 && !slot.was_sent) return Cause::too_many_reads;

  Response response{
      .operation = info_.operation, .first_psn = state_.expected, .packets = 1, .pd = pd()};
  Bytes memory;
  const Cause cause = [&] {
    if (info_.operation == Operation::read) return accept_read(response, memory);
    return info_.operation == Operation::flush ? execute_flush() : execute_atomic(response);
  }();
  if (cause != Cause::none) return cause;
  forget_cached_reads(response, state_.end_response + 1);
  const ReadCache::Request read{
      state_.end_response, {response.first_psn, response.packets}, memory, qp_.attributes.path_mtu};
  if (read.shares_words() && (qp_.make_rare() == nullptr || !qp_.rare->read_cache.add(read))) {
    // The READ is as good as lost, and will be asked for again.
    context_.count(Counter::rx_hold_overflow);
    return Cause::none;
  }

  state_.expected += response.packets;
  response.msn = ++state_.msn;
  response.end = response.packets;
  slot = response;
  keep_behind_parts(slot);
  state_.response_is_recent = context_.options().repairs;
  if (++state_.end_response - state_.next_response > state_.response_slots) ++state_.next_response;
  // The response acknowledges all that came before it.
  state_.ack_pending = state_.ack_pending && recovery::has_timestamp_to_echo(qp_);
  state_.ack_delayed = false;
  context_.scheduler().give_turn(qp_);
  return Cause::none;
}

Cause Responder::accept_read(Response& response, Bytes& memory) const {
  if (!qp_allows(IBV_ACCESS_REMOTE_READ)) return Cause::qp_rights;
  response.range = range_of(packet_.reth());
  if (response.range.size > wire::kMaxMessageSize) return Cause::request_length;
  response.packets = qp_.attributes.packets_for(static_cast<uint32_t>(response.range.size));
  if (response.range.size == 0) return Cause::none;
  const auto held = hold(response.range.key);
  const AccessResult access = check(response.range, IBV_ACCESS_REMOTE_READ);
  if (access.denial != Cause::none) return access.denial;
  memory = {access.entry->at(response.range.address), response.range.size};
  return Cause::none;
}

void Responder::forget_cached_reads(const Response& latest, uint32_t end_response) const {
  if (!qp_.rare) return;
  qp_.rare->read_cache.remove(end_response - state_.response_slots,
                              {latest.first_psn, latest.packets});
}

Cause Responder::execute_atomic(Response& response) const {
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
  const AccessResult access = check(range, rights);
  if (access.denial != Cause::none) return access.denial;
  uint8_t* word = access.entry->at(range.address);
  // A region's IOVA need not be aligned as its memory is.
  if (reinterpret_cast<uintptr_t>(word) % kWordSize != 0) return Cause::misaligned;

  bool done = false;
  if (is_write) {
    done = memory::write_atomically(word, load<uint64_t>(packet_.payload.data()));
  } else if (info_.operation == Operation::fetch_add) {
    done = memory::fetch_add(word, operands.swap_or_add, response.original);
  } else {
    done = memory::compare_swap(word, operands.compare, operands.swap_or_add, response.original);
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
    const KeyEntry* entry = context_.keys().find(range.key);
    if (entry == nullptr) return Cause::remote_key;
    range = {range.key, entry->iova, entry->length};
  } else if (range.size == 0) {
    return Cause::none;
  }
  memory::make_visible();
  return check(range, rights).denial;
}

// The ring's responses go before the queued parts, but READs must read the memory in order.
void Responder::keep_behind_parts(Response& response) {
  if (state_.queued_responses.empty()) return;
  if (state_.queued_responses.push(context_.recovery().responses, {response, {}})) {
    response.next = response.end;
    response.resume = 0;
  }
}

// A duplicate READ reads again. Other requests must not run twice, and get their saved response.
[[gnu::noinline]] void Responder::replay() {
  protect_pending_ack(context_, qp_);
  for (uint32_t age = 1; age <= state_.response_slots; ++age) {
    const uint32_t index = state_.end_response - age;
    Response& response = state_.response(index);
    const uint32_t skipped = packet_.bth.psn().since(response.first_psn);
    if (skipped >= response.packets) continue;
    if (response.operation != info_.operation) break;

    uint32_t end = 1;
    if (response.operation == Operation::read) {
      const RemoteRange asked = range_of(packet_.reth());
      if (!resumes(response, asked, skipped, qp_.attributes)) break;
      end = skipped + qp_.attributes.packets_for(static_cast<uint32_t>(asked.size));
    }
    const bool under_way = response.next != response.end;
    if (under_way && response.resume == 0 && end < response.next &&
        response.end == response.packets) {
      // The requester asks only for a hole, so the packets from there to `next` have arrived.
      response.resume = response.next;
      response.end = end;
    } else {
      response.end = under_way ? std::max(response.end, end) : end;
    }
    if (!under_way || skipped <= response.next) response.start = response.next = skipped;
    if (age > state_.end_response - state_.next_response) state_.next_response = index;
    keep_behind_parts(response);
    return context_.scheduler().give_turn(qp_);
  }
  context_.count(Counter::rx_forgotten_duplicate);
}

}  // namespace uroce::roce
