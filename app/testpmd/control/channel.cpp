#include "app/testpmd/control/channel.h"

#include <fmt/core.h>

#include <algorithm>

namespace uroce::testpmd {
namespace {

/// The slot after these is for sending.
constexpr uint32_t kReceiveSlots = 8;
constexpr uint8_t kRetries = 7;
constexpr int kHeartbeatsPerTimeout = 8;

}  // namespace

Channel::Channel(const Device& device, Interval timeout)
    : timeout_(timeout),
      buffer_((kReceiveSlots + 1) * kLargestEncoding),
      cq_(must(uroce_create_cq(device.context(), kReceiveSlots + 1, nullptr, nullptr, 0),
               "create a completion queue")),
      qp_(create_qp(
          device.pd(),
          {nullptr, cq_.get(), cq_.get(), nullptr, {1, kReceiveSlots, 1, 1}, IBV_QPT_RC})) {
  buffer_.register_in(device.pd());
  for (uint32_t slot = 0; slot < kReceiveSlots; ++slot) expect_message(slot);
}

void Channel::connect(ibv_qp_attr attr) {
  attr.timeout = timer_code(resend_interval());
  attr.retry_cnt = kRetries;
  // The smallest, so that the ends can still talk over a link that drops the traffic's packets.
  attr.path_mtu = IBV_MTU_256;
  connect_qp(qp_.get(), attr);
  path_ = attr.ah_attr;
  last_heard_ = last_sent_ = Clock::now();
}

void Channel::send(Message message) {
  unacknowledged_.push_back(encode(std::move(message)));
  if (unacknowledged_.size() == 1) post_oldest();
}

std::optional<Message> Channel::receive(Instant now) {
  ibv_wc completion;
  while (!poll_completions(cq_.get(), {&completion, 1}).empty()) {
    last_heard_ = now;
    if ((completion.opcode & IBV_WC_RECV) == 0) {
      unacknowledged_.pop_front();
      if (!delivered()) post_oldest();
      continue;
    }
    const uint8_t* slot = &buffer_.bytes()[completion.wr_id * kLargestEncoding];
    Message message = decode({reinterpret_cast<const char*>(slot), completion.byte_len});
    expect_message(completion.wr_id);
    if (message.kind != Message::Kind::kHeartbeat) return message;
  }
  if (now - last_heard_ > timeout_) {
    refuse(ETIMEDOUT, fmt::format("the peer has been silent for {:g} s", seconds(timeout_)));
  }
  if (delivered() && now - last_sent_ > timeout_ / kHeartbeatsPerTimeout)
    send({Message::Kind::kHeartbeat});
  return std::nullopt;
}

Interval Channel::resend_interval() const {
  return timer_interval(timer_code(timeout_ / (kRetries + 1)));
}

void Channel::post_oldest() {
  constexpr size_t kOffset = kReceiveSlots * kLargestEncoding;
  const std::string& bytes = unacknowledged_.front();
  std::ranges::copy(bytes, &buffer_.bytes()[kOffset]);
  ibv_sge sge = buffer_.sge(kOffset, bytes.size());
  ibv_send_wr request{
      .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  post_send(qp_.get(), request);
  last_sent_ = Clock::now();
}

void Channel::expect_message(uint64_t slot) {
  ibv_sge sge = buffer_.sge(slot * kLargestEncoding, kLargestEncoding);
  ibv_recv_wr receive{.wr_id = slot, .sg_list = &sge, .num_sge = 1};
  post_receive(qp_.get(), receive);
}

}  // namespace uroce::testpmd
