// A port that sends and receives standard RoCEv2 through UDP sockets. It needs no privilege, and is
// free of DPDK.
#pragma once

#include "pmd/host/impairable_port.h"
#include "pmd/udp/socket_link.h"

namespace uroce::udp {

class UdpPort final : public pmd::ImpairablePort, private wire::Link {
 public:
  /// `may_share` is as for open_receive_socket(). Throws Error.
  explicit UdpPort(Options options, const std::function<bool()>& may_share = {});

  wire::Link& link() override { return *this; }
  wire::Network& network() override { return sockets_.network(); }
  [[nodiscard]] Time now() const override { return pmd::steady_now(); }
  pmd::Rest rest(Time now) override;
  void append_counters(std::vector<pmd::NamedCount>& counts) const override;

  void impair(const pmd::Impairment& impairment) override { impaired().set(impairment); }
  std::vector<pmd::HookedLink*> hooked_links() override { return {&impaired().hooked()}; }

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  Counters& counters() { return counters_; }
  SocketLink& sockets() { return sockets_; }

 private:
  std::span<const wire::RxFrame> receive(Time now) override;
  [[nodiscard]] bool has_more() const override { return lower_->has_more(); }
  std::span<wire::TxFrame> reserve() override { return lower_->reserve(); }
  void transmit(size_t count, Time now) override { lower_->transmit(count, now); }
  void allow_holding() override { sockets_.allow_holding(); }
  void flush(Time now) override { sockets_.flush(now); }

  /// Brings the stage into the path, for as long as it then has work.
  pmd::ImpairedLink& impaired();

  Options options_;
  Endpoint endpoint_;
  Counters counters_;
  SocketLink sockets_;
  pmd::ImpairedLink impaired_;
  wire::Link* lower_ = &sockets_;
};

}  // namespace uroce::udp
