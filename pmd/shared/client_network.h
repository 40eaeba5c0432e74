// The network as a client sees it: the daemon's if there is one, or else only the host's own
// addresses. A client that has had a daemon keeps its addresses, and waits for the next.
#pragma once

#include "pmd/host/delegated_network.h"
#include "pmd/shared/member.h"

namespace uroce::shared {

class ClientNetwork final : public pmd::DelegatedNetwork {
 public:
  /// `attach` attaches to the device if need be, and throws Error if it cannot.
  explicit ClientNetwork(std::function<void()> attach);

  /// Throws Error.
  void attached(Member& member);
  void detached() noexcept;

  [[nodiscard]] std::optional<Slot> daemon() const { return daemon_; }

  // What the mesh reports.
  void heard(Slot slot, const Note& note);
  void lost(Slot slot);
  void follow_host();

  /// A shortage of memory, here or in the daemon, can lose a question or its answer. So while
  /// something is unanswered, this asks the daemon again from time to time.
  void review(Time now) noexcept;
  [[nodiscard]] Time deadline() const { return awaits_daemon_ ? next_review_ : kNever; }

  [[nodiscard]] std::optional<IpAddress> source_for(const IpAddress& destination) override;
  [[nodiscard]] uint32_t route_mtu(const IpAddress& source,
                                   const IpAddress& destination) const override;
  void join(const IpAddress& group, Time now) override;
  void leave(const IpAddress& group, Time now) override;

 private:
  struct Hop {
    wire::NextHop answer{wire::NextHop::State::pending};
    /// Whether the daemon has been asked since it last announced a change.
    bool asked = false;
    /// 0 unless the route carries less than the port.
    uint32_t mtu = 0;
  };

  wire::NextHop remote_hop(const IpAddress& source, const IpAddress& destination) override;
  wire::NextHop ask_daemon_for_hop(const IpAddress& source, const IpAddress& destination);
  void take_hop(const Note& note);
  [[nodiscard]] std::optional<IpAddress> own_address_like(const IpAddress& other) const;
  void follow_daemon();
  bool greet(Slot daemon);
  void publish(wire::NetworkStatus status);
  void tell_daemon(const Note& note);

  std::function<void()> attach_;
  /// Null while the process is not attached.
  Member* member_ = nullptr;
  Descriptor host_watch_;
  bool is_networked_ = false;
  bool awaits_daemon_ = false;
  /// Zero until the first poll that finds something unanswered.
  Time next_review_{};
  std::optional<Slot> daemon_;
  std::map<std::pair<IpAddress, IpAddress>, Hop> hops_;
  std::map<IpAddress, std::optional<IpAddress>> sources_;
  std::map<IpAddress, uint32_t> joins_;
};

}  // namespace uroce::shared
