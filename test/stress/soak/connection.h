// One end of a connection, from its first event to its last, and the judge of how it ends.
#pragma once

#include <netinet/in.h>
#include <uroce/cm.h>

#include <memory>
#include <optional>
#include <vector>

#include "test/stress/soak/traffic.h"

namespace uroce::soak {

/// How a connection is meant to end.
enum class Plan : uint8_t { finish, last_to_the_end, disconnect, destroy, reject };

/// The private data of a request or reply.
struct Terms {
  uint64_t seed;
  Memory memory;
  /// Of the victim, if that is the sender.
  uint32_t life;
  Member sender;
  Plan plan;
};

/// What the connections of one device share.
struct Home {
  Board& board;
  Member member;
  /// Of the victim, when this process began.
  uint32_t life;
  rdma_event_channel* channel;
  ibv_pd* pd;
  ibv_mr* table;
  /// Kept for the next connection, so that the soak's own memory stays flat.
  std::vector<std::unique_ptr<Landing>> spare;
};

/// Short enough that a dead peer is noticed in seconds.
void set_timeouts(rdma_cm_id* id);

class Connection {
 public:
  Connection(Home& home, Member peer, const sockaddr_in& address, uint64_t seed, Plan plan);
  /// For the id of a request.
  Connection(Home& home, rdma_cm_id* id, const Terms& request);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  void take(const rdma_cm_event& event);
  void step(Duration now);

  [[nodiscard]] Member peer() const { return peer_; }
  [[nodiscard]] bool is_active() const { return is_active_; }
  [[nodiscard]] bool is_over() const { return is_over_; }
  [[nodiscard]] bool has_finished() const { return is_over_ && traffic_ && is_whole(); }

 private:
  /// Makes the QP, and sends the request or the reply.
  void offer();
  void check_answer(int result) const;
  void fail_handshake(const rdma_cm_event& event);
  void drive();
  void hang_up();
  void conclude();
  [[nodiscard]] bool is_whole() const;
  [[nodiscard]] bool has_victim() const { return peer_ == kVictim || home_.member == kVictim; }
  [[nodiscard]] bool is_bereaved() const { return peer_ == kVictim && life_ != home_.board.life; }
  [[nodiscard]] std::string describe() const;

  Home& home_;
  Member peer_;
  bool is_active_;
  uint64_t seed_;
  Plan plan_;
  uint32_t life_;
  Memory peer_memory_{};

  rdma_cm_id* id_ = nullptr;
  ibv_cq* cq_ = nullptr;
  std::unique_ptr<Landing> landing_;
  ibv_mr* mr_ = nullptr;
  std::optional<Traffic> traffic_;

  bool is_established_ = false;
  bool has_hung_up_ = false;
  bool is_disconnected_ = false;
  bool is_over_ = false;
  /// Empty when it has just moved.
  std::optional<Duration> still_since_;
};

}  // namespace uroce::soak
