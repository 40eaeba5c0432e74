#include "test/stress/soak/traffic.h"

#include <cstring>

namespace uroce::soak {
namespace {

constexpr uint64_t kReceiveBit = uint64_t{1} << 63;

uint64_t address_of(const void* place) { return reinterpret_cast<uintptr_t>(place); }

}  // namespace

Traffic::Traffic(const Parts& parts, uint64_t own_seed, uint64_t peer_seed)
    : parts_(parts),
      landing_(*static_cast<Landing*>(parts.landing.addr)),
      own_messages_(own_seed),
      peer_messages_(peer_seed),
      choices_(~own_seed) {
  landing_.counter = 0;
  while (receives_ < kDepth) post_receive();
}

Traffic::Slice Traffic::draw_slice(Random& random) {
  const uint32_t length = random.below(random.chance(0.5) ? 128 : kLongest + 1);
  return {random.below(kTableSize - length), length, random.chance(0.5)};
}

void Traffic::post_receive() {
  ibv_sge sge{address_of(&landing_.received[receives_ % kDepth]), kLongest, parts_.landing.lkey};
  ibv_recv_wr wr{.wr_id = receives_++ | kReceiveBit, .sg_list = &sge, .num_sge = 1};
  ibv_recv_wr* bad = nullptr;
  must(ibv_post_recv(parts_.qp, &wr, &bad));
}

void Traffic::post(const Memory& peer, uint64_t total) {
  if (has_sent_last_ || sends_have_failed_ || receives_have_failed_) return;
  while (posted_ < total && outstanding_.size() < kDepth) {
    const uint32_t choice = choices_.below(8);
    if (choice == 0) {
      post_request({IBV_WR_ATOMIC_FETCH_AND_ADD, {0, sizeof(uint64_t)}}, peer);
    } else if (choice <= 2) {
      post_request({IBV_WR_RDMA_READ, draw_slice(choices_)}, peer);
    } else {
      const Slice slice = draw_slice(own_messages_);
      post_request({slice.is_written ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND, slice}, peer);
    }
  }
  if (is_sending()) return;
  post_request({IBV_WR_SEND_WITH_IMM, {}}, peer);
  has_sent_last_ = true;
}

void Traffic::post_request(const Request& request, const Memory& peer) {
  const auto [opcode, slice] = request;
  const bool fetches = opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
  ibv_sge sge{address_of(parts_.table.addr) + slice.offset, slice.length, parts_.table.lkey};
  if (fetches)
    sge = {address_of(&landing_.read[posted_ % kDepth]), sge.length, parts_.landing.lkey};
  ibv_send_wr wr{.wr_id = posted_++,
                 .sg_list = &sge,
                 .num_sge = slice.length == 0 ? 0 : 1,
                 .opcode = opcode,
                 .send_flags = IBV_SEND_SIGNALED,
                 .imm_data = messages_sent_};
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr.wr.atomic = {peer.landing + offsetof(Landing, counter), 1, 0, peer.landing_key};
  } else if (opcode == IBV_WR_RDMA_READ) {
    wr.wr.rdma = {peer.table + slice.offset, peer.table_key};
  } else {
    const size_t slot = messages_sent_++ % landing_.written.size();
    wr.wr.rdma = {peer.landing + offsetof(Landing, written) + slot * kLongest, peer.landing_key};
  }
  ibv_send_wr* bad = nullptr;
  must(ibv_post_send(parts_.qp, &wr, &bad));
  outstanding_.push_back(request);
}

bool Traffic::reap() {
  std::array<ibv_wc, size_t{2} * kDepth> completions{};
  const int count = ibv_poll_cq(parts_.qp->send_cq, completions.size(), completions.data());
  if (count < 0) refuse(EIO, "the CQ cannot be polled");
  for (const ibv_wc& wc : std::span(completions).first(count)) {
    (wc.wr_id & kReceiveBit) != 0 ? take_receive(wc) : take_send(wc);
  }
  parts_.board.completions += count;
  return count > 0;
}

bool Traffic::has_failed(const ibv_wc& wc, bool& queue_has_failed) {
  if (wc.status == IBV_WC_SUCCESS) {
    if (queue_has_failed) refuse(EIO, "a success came after an error");
    return false;
  }
  if (wc.status == IBV_WC_WR_FLUSH_ERR) {
    ++parts_.board.flushes;
  } else if (wc.status == IBV_WC_RETRY_EXC_ERR) {
    error_ = uroce_vendor_err_str(wc.vendor_err);
  } else {
    refuse(EIO, "a completion has status ", wc.status, ": ", uroce_vendor_err_str(wc.vendor_err));
  }
  return queue_has_failed = true;
}

void Traffic::take_receive(const ibv_wc& wc) {
  const uint64_t number = receives_done_++;
  if (number == receives_ || wc.wr_id != (number | kReceiveBit)) {
    refuse(EIO, "receive ", wc.wr_id & ~kReceiveBit, " completed in place of ", number);
  }
  if (has_failed(wc, receives_have_failed_)) return;
  const bool is_numbered = (wc.wc_flags & IBV_WC_WITH_IMM) != 0;
  if (has_heard_last_ || (is_numbered && wc.imm_data != static_cast<uint32_t>(number))) {
    refuse(EIO, "receive ", number, " has another message than that");
  }
  const bool is_written = wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
  has_heard_last_ = is_numbered && !is_written;
  if (has_heard_last_) return;
  const Slice slice = draw_slice(peer_messages_);
  if (slice.is_written != is_written || slice.length != wc.byte_len) {
    refuse(EIO, "message ", number, " is of another kind or length");
  }
  check_bytes(is_written ? landing_.written[number % landing_.written.size()]
                         : landing_.received[number % kDepth],
              slice, is_written ? "WRITE" : "SEND");
  post_receive();
}

void Traffic::take_send(const ibv_wc& wc) {
  const uint64_t number = posted_ - outstanding_.size();
  if (outstanding_.empty() || wc.wr_id != number) {
    refuse(EIO, "request ", wc.wr_id, " completed in place of ", number);
  }
  const Request request = outstanding_.front();
  outstanding_.pop_front();
  if (has_failed(wc, sends_have_failed_)) return;
  const Landing::Slot& fetched = landing_.read[number % kDepth];
  if (request.opcode == IBV_WR_RDMA_READ) check_bytes(fetched, request.slice, "READ");
  if (request.opcode != IBV_WR_ATOMIC_FETCH_AND_ADD) return;
  if (std::memcmp(fetched.data(), &additions_, sizeof additions_) != 0) {
    refuse(EIO, "the counter is not ", additions_, " after so many additions");
  }
  ++additions_;
}

void Traffic::check_bytes(const Landing::Slot& slot, Slice slice, const char* what) const {
  const auto* table = static_cast<const uint8_t*>(parts_.table.addr);
  if (std::memcmp(slot.data(), table + slice.offset, slice.length) != 0) {
    refuse(EIO, "a ", what, " of ", slice.length, " bytes has wrong ones");
  }
  parts_.board.bytes_checked += slice.length;
}

}  // namespace uroce::soak
