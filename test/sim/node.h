// One host's application: its memory, its CQ and its shared receive queues.
#pragma once

#include "test/sim/inbox.h"

namespace uroce::sim {

class Endpoint;

class Node {
 public:
  Node(Run& run, const test::HostConfig& config);

  /// Completions and events of the QP go to `endpoint`. After forget() they are a failure.
  void route(uint32_t qp_num, Endpoint& endpoint) { endpoints_[qp_num] = &endpoint; }
  void forget(uint32_t qp_num) { endpoints_.erase(qp_num); }

  /// Hands out every completion and event. True if there was any.
  bool drain();
  /// A poll moves the engine, so the last of drain() may raise an event. This leaves none.
  void drain_all();
  void resize_cq();
  /// Resizes the SRQ, if there is one, and arms its limit.
  void modify_srq();

  /// Each is made on first use, and shared by all the flows that end here.
  Inbox& shared_inbox();
  std::vector<Inbox*> xrc_inboxes();

  test::Host& host;
  Memory memory;
  ibv_cq* cq = nullptr;

 private:
  std::optional<ibv_wc> poll_extended();
  bool take_completions();
  void take_completion_event();
  void arm();
  Endpoint& endpoint_of(uint32_t qp_num);

  Run& run_;
  ibv_cq_ex* extended_cq_ = nullptr;
  /// If there is one, the CQ is always armed.
  ibv_comp_channel* channel_ = nullptr;
  bool solicited_only_ = false;
  bool event_due_ = false;
  bool srq_armed_ = false;
  std::map<uint32_t, Endpoint*> endpoints_;
  std::optional<Inbox> shared_inbox_;
  std::deque<Inbox> xrc_inboxes_;
};

}  // namespace uroce::sim
