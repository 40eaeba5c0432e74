// A host on a make-believe adapter, in virtual time.
#pragma once

#include <deque>

#include "pmd/host/host_link.h"
#include "pmd/host/own_network.h"
#include "test/unit/pmd/frames.h"

namespace uroce::pmd {

using namespace std::chrono_literals;
using Hop = wire::NextHop::State;

inline const End kUs{kOurMac, "192.0.2.1"};
inline const End kPeer{kPeerMac, "192.0.2.2"};
inline const End kUs6{kOurMac, "2001:db8::1"};
inline const End kPeer6{kPeerMac, "2001:db8::2"};
inline const End kUsLocal{kOurMac, "fe80::ff:fe00:1"};
inline const End kPeerLocal{kPeerMac, "fe80::ff:fe00:2"};

class FakeAdapter final : public Adapter {
 public:
  struct Arrival {
    Octets frame;
    std::optional<uint16_t> stripped_vlan;
  };

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;

  [[nodiscard]] MacAddress mac() const override { return kOurMac; }
  [[nodiscard]] uint32_t mtu() const override { return 1500; }
  void add_group(const MacAddress& mac) override;
  void remove_group(const MacAddress& mac) override { groups.erase(groups.find(mac)); }

  void set_up(bool up) { set_state({up, 10000}); }

  std::deque<Arrival> incoming;
  Frames sent;
  std::multiset<MacAddress> groups;
  /// How many buffers reserve() gives.
  size_t room = wire::kBurstSize;
  bool refuses_groups = false;

 private:
  Frames received_;
  std::vector<wire::RxFrame> rx_frames_;
  Frames buffers_{wire::kBurstSize, Octets(frame_size_for(1500))};
  std::vector<wire::TxFrame> tx_frames_;
};

HostSettings usual_settings(std::string_view gateways = "", std::string_view neighbours = "",
                            uint16_t vlan_id = 0);

struct VirtualHost {
  /// It has been up for a while, and `greetings` has what it sent in that time.
  explicit VirtualHost(const HostSettings& settings = usual_settings(),
                       std::unique_ptr<Tap> tap = {});

  void poll();
  /// Polls each millisecond.
  void run(Duration duration);
  void inject(const Octets& frame, std::optional<uint16_t> stripped_vlan = {});
  /// What has been sent since the last call.
  Frames take_sent() { return std::exchange(adapter.sent, {}); }
  /// Fails unless just one frame has been sent.
  Octets only_sent();
  /// From the source address that the host would choose.
  wire::NextHop hop_to(std::string_view destination);

  Time now{1s};
  Counters counters;
  FakeAdapter adapter;
  OwnNetwork network;
  HostLink link;
  /// What an engine would have received.
  Frames delivered;
  Frames greetings;
};

}  // namespace uroce::pmd
