// The ends of a UC or UD stream. A message may be lost, but one that arrives is whole and right.
// It arrives once and in order unless the network copies or reorders frames, and without fail if
// the network loses none.
#pragma once

#include "test/sim/endpoint.h"

namespace uroce::sim {

struct Stream {
  std::vector<Message> messages;
  IpAddress source;
  IpAddress destination;
  uint32_t source_qp = 0;
  uint32_t destination_qp = 0;
};

class StreamReceiver final : public Endpoint {
 public:
  StreamReceiver(Run& its_run, Node& its_node, const test::QpConfig& settings, const Stream& stream)
      : Endpoint(its_run, its_node, settings), stream_(stream) {}

  void refill();
  /// One more message would find a receive.
  [[nodiscard]] bool ready() const;
  /// Checks that nothing is missing that could not be lost, and gives up on the rest.
  void settle();
  /// Nothing more may arrive.
  bool deaf = false;

 private:
  [[nodiscard]] bool explains(const Work& /*work*/, ibv_wc_status /*status*/) const override {
    return false;
  }
  void receive(const ibv_wc& wc, const Inbox& inbox, const Scatter& memory) override;
  Work marker() override { return {}; }

  [[nodiscard]] uint32_t header_size() const;
  void check_datagram(const ibv_wc& wc, Bytes received) const;

  const Stream& stream_;
  /// The first message that has neither arrived nor been overtaken.
  size_t next_ = 0;
};

class StreamSender final : public Endpoint {
 public:
  StreamSender(Run& its_run, Node& its_node, const test::QpConfig& settings, Stream& stream,
               Node& receiver);

  /// Posts a batch out of `budget`, for as long as `ready` allows. True if it posted or could have.
  bool post_some(uint32_t& budget, const std::function<bool()>& ready);
  /// A request with a bad local key, which takes the QP to SQE.
  void post_bad_request();
  void revoke_target();
  /// Back to RTS once the send queue has been flushed. True if it did so.
  bool leave_sqe();
  [[nodiscard]] bool has_bad_request() const { return has_bad_request_; }
  /// Checks the WRITEs that could not be lost, and lets go of all their targets.
  void settle();

 private:
  [[nodiscard]] bool explains(const Work& /*work*/, ibv_wc_status /*status*/) const override {
    return false;
  }
  void receive(const ibv_wc& wc, const Inbox& inbox, const Scatter& memory) override;
  Work marker() override;

  Work begin(ibv_wr_opcode opcode, uint32_t length);
  Work draw_request();

  Stream& stream_;
  Node& receiver_;
  ibv_ah* route_ = nullptr;
  std::vector<Promise> writes_;
  bool has_bad_request_ = false;
};

}  // namespace uroce::sim
