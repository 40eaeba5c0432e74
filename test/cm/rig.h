// One connection manager with no engine: the test plays its peer, message by message.
#pragma once

#include <deque>

#include "roce/cm/local_registry.h"
#include "roce/cm/manager.h"
#include "test/support/check.h"
#include "test/support/fabric.h"

namespace uroce::cm {

using namespace std::chrono_literals;

class QuietChannel final : public Channel {
  void event_added() noexcept override {}
  void event_removed() noexcept override {}
};

/// The two hosts have the addresses and GUIDs of those in test/captures.
class Rig final : private roce::ManagementSender {
 public:
  enum class Role : uint8_t { client, server };

  static constexpr uint16_t kPort = 7174;
  static constexpr CommId kPeerId{0x1234};
  static constexpr QpNumber kPeerQp{0x20};
  static constexpr QpNumber kOwnQp{0x30};

  explicit Rig(Role role = Role::server);

  Id& create_id(PortSpace space = PortSpace::tcp);
  Id& listen(uint16_t port = kPort, PortSpace space = PortSpace::tcp, uint32_t backlog = 0);
  /// Leaves the id ready to connect.
  void resolve(Id& id, const SocketAddress& destination);

  /// A good one from the peer, for kPort.
  [[nodiscard]] Req request(CommId sender = kPeerId, QpNumber qp = kPeerQp) const;
  struct Accepted {
    Id& id;
    CommId comm_id;
  };
  /// Takes a request() as far as the REP, or to the end of the handshake.
  Accepted accept(const Req& request);
  Accepted establish(const Req& request);

  void deliver(const Message::Body& body);
  void deliver(const Message::Body& body, const IpAddress& from);
  void run_for(Duration duration);

  /// Fails unless the next event is of this type.
  Event expect(EventType type, const char* file = __builtin_FILE(), int line = __builtin_LINE());

  /// Fails unless exactly one message has been sent since the last call.
  Mad sent_mad(const char* file = __builtin_FILE(), int line = __builtin_LINE());
  template <class Body>
  Body sent(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    const Message message = decode(sent_mad(file, line)).value();
    test::check(std::holds_alternative<Body>(message.body), "the kind of message", file, line);
    return std::get<Body>(message.body);
  }

  [[nodiscard]] bool is_quiet() const { return outbox.empty() && channel.empty(); }

  test::Fabric fabric{1};
  test::Station& client;
  test::Station& server;
  test::Station& own;
  test::Station& peer;
  Time now = fabric.now();
  std::deque<roce::ManagementDatagram> outbox;
  QuietChannel channel;
  LocalRegistry registry{
      std::make_unique<roce::LocalLedger>(Permutation(kCommIdBits, 1), [this] { return now; }), 1};
  Manager manager;

 private:
  void send(const roce::ManagementDatagram& datagram) override { outbox.push_back(datagram); }
};

/// The errno of the Error that `call` throws, or 0.
int error_of(auto&& call) {
  try {
    call();
    return 0;
  } catch (const Error& error) {
    return error.code();
  }
}

}  // namespace uroce::cm
