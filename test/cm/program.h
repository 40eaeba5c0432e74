// A program that uses uroce/cm.h on a host of the simulated network.
#pragma once

#include <uroce/cm.h>

#include "roce/cm/message.h"
#include "test/support/post.h"
#include "test/support/world.h"

namespace uroce::test {

inline constexpr uint16_t kPort = 7174;

/// Stands wherever a `const sockaddr*` is wanted.
class Address {
 public:
  explicit Address(const IpAddress& ip, uint16_t port = kPort);
  explicit Address(std::string_view ip, uint16_t port = kPort);
  // NOLINTNEXTLINE(*-explicit-constructor): that is its purpose
  operator const sockaddr*() const { return reinterpret_cast<const sockaddr*>(&storage_); }

 private:
  sockaddr_storage storage_;
};

std::string describe(const sockaddr* address);

/// A copy of an event that has been acknowledged.
struct Seen : rdma_cm_event {
  std::vector<uint8_t> private_data;
  std::string reason;
  /// Of a multicast event.
  const void* join_context = nullptr;

  /// Whether the private data is `data`, padded with zeros to `size`.
  [[nodiscard]] bool carries(std::vector<uint8_t> data, size_t size) const;
};

/// With the defaults of a null rdma_conn_param.
rdma_conn_param carrying(const std::vector<uint8_t>& private_data);

/// The errno of a call that must return -1.
int failure(int result, Where where = {});

template <class T>
int set_option(rdma_cm_id* id, int name, T value) {
  return uroce_cm_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value);
}

/// 4 ms for each of `retries + 1` tries.
void hurry(rdma_cm_id* id, uint8_t retries = 15);

/// Closing the device destroys the ids that are left.
class Program {
 public:
  explicit Program(World& world, const HostConfig& config = {});

  [[nodiscard]] Address address(uint8_t gid = kIpv4Gid, uint16_t port = kPort) const {
    return Address(host.station.address(gid), port);
  }

  [[nodiscard]] rdma_cm_id* create_id(rdma_port_space space = RDMA_PS_TCP) const;
  rdma_cm_id* listen(const Address& on = Address("::"), rdma_port_space space = RDMA_PS_TCP,
                     Where where = {}) const;
  /// Its address and its route.
  rdma_cm_id* resolve(rdma_cm_id* id, const Address& to, Where where = {}) const;
  void create_qp(rdma_cm_id* id, ibv_qp_type type, Where where = {}) const;
  void create_qp(rdma_cm_id* id, Where where = {}) const { create_qp(id, id->qp_type, where); }
  /// Resolves, creates a QP and sends the request. By default on a new, hurried id.
  rdma_cm_id* connect(const Address& to, const rdma_conn_param* param = nullptr,
                      rdma_cm_id* id = nullptr, Where where = {}) const;
  /// Waits for a request, creates a QP and sends the reply.
  rdma_cm_id* accept(const rdma_conn_param* param = nullptr, Where where = {}) const;
  /// With its QP, if it has one.
  static void destroy(rdma_cm_id* id, Where where = {});

  [[nodiscard]] bool has_event() const;
  [[nodiscard]] std::optional<Seen> poll() const;
  /// Runs the world until there is an event, and fails unless it has this type and status.
  Seen expect(rdma_cm_event_type type, int status = 0, Where where = {}) const;
  void expect_nothing(Duration wait = 1ms, Where where = {}) const;

  Host& host;
  /// Non-blocking.
  rdma_event_channel* channel;
};

/// A client and a server.
struct Scene {
  explicit Scene(uint64_t seed = 1) : world(seed) {}

  struct Connection {
    rdma_cm_id* active;
    rdma_cm_id* passive;
  };
  /// The server must be listening. `active` is as for Program::connect().
  Connection establish(uint8_t gid = kIpv4Gid, rdma_cm_id* active = nullptr,
                       Where where = {}) const;
  /// Sends a message from the client to the server, and checks its bytes.
  void check_data_flows(Connection connection, Where where = {}) const;

  /// Gives `fate` to the next `count` messages of one kind.
  template <class Body>
  void intercept(Fate fate, int count = 1) {
    intercept(cm::Message::Body(Body{}).index(), fate, count);
  }
  void intercept(size_t kind, Fate fate, int count);

  World world;
  Program client{world};
  Program server{world};
  int intercepted = 0;
};

std::optional<cm::Message> message_in(const Frame& frame);

}  // namespace uroce::test
