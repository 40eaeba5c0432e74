#include "pmd/udp/udp_port.h"

#include "pmd/host/adapter.h"
#include "pmd/udp/receive_socket.h"

namespace uroce::udp {

UdpPort::UdpPort(Options options, const std::function<bool()>& may_share)
    : options_(std::move(options)),
      endpoint_(options_.name),
      counters_(options_.log),
      sockets_(endpoint_, options_, open_receive_socket(endpoint_, options_, may_share), counters_),
      // The kernel would carry a packet with a damaged address to some other host.
      impaired_(sockets_, pmd::frame_size_for(kMaxMtu), counters_,
                pmd::ImpairedLink::Damage::udp_payload) {
  report_backlog_by(sockets_.holds_acks());
}

std::span<const wire::RxFrame> UdpPort::receive(Time now) {
  if (lower_ != &sockets_ && impaired_.idle()) lower_ = &sockets_;
  return lower_->receive(now);
}

pmd::Rest UdpPort::rest(Time now) {
  pmd::Rest rest = sockets_.rest(now);
  if (lower_ != &sockets_) rest.until = std::min(rest.until, now + pmd::ImpairedLink::kLongestHold);
  return rest;
}

void UdpPort::append_counters(std::vector<pmd::NamedCount>& counts) const {
  counters_.append_to(counts, receive_drops(sockets_.socket()));
}

pmd::ImpairedLink& UdpPort::impaired() {
  if (std::exchange(lower_, &impaired_) != &impaired_) sockets_.wake();
  return impaired_;
}

}  // namespace uroce::udp
