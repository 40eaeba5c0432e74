// The ends of a link between two testpmds, which agree on each run over a channel.
#pragma once

#include "app/testpmd/end.h"
#include "app/testpmd/rendezvous.h"

namespace uroce::testpmd {

class LinkedEnd : public End {
 public:
  /// Connects the channels of two ends in this process, which then need no connection manager.
  static void join(LinkedEnd& one, LinkedEnd& other);

 protected:
  LinkedEnd(const Device& device, const Settings& settings, Role role);

  virtual void on_connected() {}
  virtual void on_prepared() = 0;
  /// Returns false if the message is out of turn.
  virtual bool handle(const Message& message, Instant now) = 0;
  virtual void tend_run(Instant now) = 0;

  [[nodiscard]] bool connected() const { return connected_; }
  void hang_up(Instant now);
  /// Leads to on_prepared().
  void prepare_run(const Plan& plan);
  /// Adds what the other end knows of the last run.
  void merge(const Finish& sent, const Result& arrived);

  Channel channel_;

 private:
  void advance(Instant now) final;
  void say_goodbye() final;
  bool was_heard(Instant now) final;
  [[nodiscard]] std::string explain_silence() const final;

  std::unique_ptr<Rendezvous> rendezvous_;
  bool connected_ = false;
  bool preparing_ = false;
  bool peer_has_left_ = false;
};

std::unique_ptr<LinkedEnd> make_initiator(const Device& device, const Settings& settings);
std::unique_ptr<LinkedEnd> make_target(const Device& device, const Settings& settings);

}  // namespace uroce::testpmd
