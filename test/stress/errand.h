// All that a program does to get connected and to part again, while something runs short.
//
// A call may fail only for the shortage, and must then work when it is tried again. A handshake
// may fail too, if both ends hear of it. Nothing that gives resources back may fail at all.
#pragma once

#include <uroce/cm.h>

#include <deque>
#include <functional>
#include <optional>

#include "test/stress/shortage.h"
#include "test/support/objects.h"

namespace uroce::test {

class Errand {
 public:
  explicit Errand(Shortage& shortage) : shortage_(shortage) {}
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand();

  /// `opener` returns null with errno set. The device is polled from then on.
  ibv_context* open(const std::function<ibv_context*()>& opener);

  /// `call` returns 0, an errno, or -1 with errno set.
  template <class Call>
  void insist(const Call& call, Where where = {}) {
    const int result = shortage_.during(call);
    if (result == 0) return;
    excuse(result == -1 ? errno : result, where);
    must(call(), where);
  }

  /// A connection with a message on it, a lookup and a multicast group. Each device is on its
  /// GID 1.
  void run(ibv_context* client, ibv_context* server);

 private:
  struct Party {
    ibv_context* context;
    rdma_event_channel* channel = nullptr;
    ibv_pd* pd = nullptr;
    ibv_cq* cq = nullptr;
    ibv_mr* mr = nullptr;
    rdma_cm_id* id = nullptr;
    uint64_t word = 0;
  };

  template <class Call>
  auto make(const Call& call, Where where = {}) {
    decltype(call()) made = nullptr;
    insist([&] { return (made = call()) == nullptr ? -1 : 0; }, where);
    return made;
  }

  void excuse(int error, Where where);
  void until(const std::function<bool()>& done, Where where = {});
  std::optional<rdma_cm_event> poll_event(const Party& party);
  rdma_cm_event next_event(const Party& party, Where where = {});
  void expect(const Party& party, rdma_cm_event_type type, Where where = {});

  void equip(Party& party);
  rdma_cm_id* bound_id(const Party& party, rdma_port_space space, uint16_t port);
  void create_qp(const Party& party);
  void destroy(rdma_cm_id*& id);
  void call(Party& client, const Party& server, rdma_port_space space);
  bool shake_hands(Party& client, Party& server);
  void send(Party& from, Party& to);
  void join_group(Party& party);

  Shortage& shortage_;
  std::deque<ibv_context*> devices_;
};

}  // namespace uroce::test
