// A QP of any type, and the checks that hold for all: each request completes once and in order,
// a success has its effects, and after the first error everything is flushed.
#pragma once

#include "test/sim/node.h"
#include "test/sim/work.h"

namespace uroce::sim {

class Endpoint {
 public:
  /// Makes a QP, unless it is given one in RESET that was made with the same `settings`.
  Endpoint(Run& its_run, Node& its_node, const test::QpConfig& settings, ibv_qp* reused = nullptr);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() { node.forget(number); }

  void complete(const ibv_wc& wc);
  void notify(ibv_event_type event);

  /// Posts late receives and leaves SQD once it has drained. True if it had anything to do.
  bool tend();
  /// Now and then moves to SQD, or changes the rate limit.
  void fidget();

  /// Makes sure that a completion will tell the fate of the last request.
  void signal_the_end();
  void move_to_error();
  /// With RESET or destruction, which complete nothing.
  void reset();
  void destroy();

  [[nodiscard]] bool drained() const { return sent_.empty() && !paused_; }
  /// No request is left, and no receive that belongs to the QP alone.
  [[nodiscard]] bool flushed() const;
  /// It has shown an error, or has been ended.
  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] bool alive() const;
  [[nodiscard]] std::string describe() const;

  Run& run;
  Node& node;
  test::QpConfig config;
  /// Null once destroyed.
  ibv_qp* qp;
  const uint32_t number;
  /// The scenario has given it a reason to go to ERR without an error of its own sending.
  bool may_die = false;

 protected:
  /// A request with its id and flags. Fill it in, then submit() it and ring().
  Work new_work(ibv_wr_opcode opcode, uint32_t length);
  /// Gives it data to send, inline or from new blocks, and returns that data.
  Data load(Work& work);
  void submit(Work work);
  void ring();
  [[nodiscard]] bool has_room() const {
    return qp != nullptr && sent_.size() < config.cap.max_send_wr;
  }
  /// For a QP that has left SQE.
  void forgive() { failed_ = flushing_ = false; }
  [[nodiscard]] const std::deque<Work>& outstanding() const { return sent_; }
  [[nodiscard]] const std::vector<Inbox*>& inboxes() const { return inboxes_; }
  /// Its completions may have been thrown away unread.
  [[nodiscard]] bool vanished() const { return vanished_; }

 private:
  /// Whether the scenario explains this first error of the send queue.
  [[nodiscard]] virtual bool explains(const Work& work, ibv_wc_status status) const = 0;
  /// A receive has completed, with any status but a flush.
  virtual void receive(const ibv_wc& wc, const Inbox& inbox, const Scatter& memory) = 0;
  /// A request that does nothing.
  virtual Work marker() = 0;

  void complete_send(const ibv_wc& wc);
  void complete_receive(const ibv_wc& wc);
  void succeed();
  void vanish();
  [[nodiscard]] bool try_move(test::Transition move) const;

  std::deque<Work> sent_;
  size_t unposted_ = 0;
  /// The peer may still be acting on these, so their memory stays registered.
  std::vector<Work> abandoned_;
  std::optional<Inbox> own_inbox_;
  std::vector<Inbox*> inboxes_;
  bool failed_ = false;
  bool flushing_ = false;
  bool vanished_ = false;
  bool paused_ = false;
  bool drained_event_ = false;
};

}  // namespace uroce::sim
