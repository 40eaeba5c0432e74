// What becomes of a device in the child of a fork(). Only the forking thread lives on there, so
// every lock is freed by force.
#include <ranges>

#include "lib/cm/service.h"
#include "lib/verbs/qp.h"

namespace uroce::lib {

void Object::after_fork() noexcept { open_events_ = 0; }

void Channel::after_fork() noexcept { signal.after_fork(); }

void Cq::after_fork() noexcept {
  Object::after_fork();
  poll_lock.unlock();
}

void Srq::after_fork() noexcept {
  Object::after_fork();
  post_lock.unlock();
}

void QpHandle::after_fork() noexcept {
  Object::after_fork();
  qp_->send_lock.unlock();
  qp_->receive_lock.unlock();
  qp_->groups = 0;
  qp_->engine().fail(*qp_, roce::Cause::inherited);
}

// Channels before QPs, whose flush raises events.
void Context::after_fork() noexcept {
  events_.channel().after_fork();
  for (Objects& kind : std::views::reverse(objects_)) {
    for (Object& object : kind) object.after_fork();
  }
}

void Device::before_fork() { engines_.lock(); }

void Device::after_fork_in_parent() { engines_.unlock(); }

void Device::after_fork_in_child(bool has_port) {
  engines_.reset();
  has_port_ = has_port;
  if (!has_port) std::ranges::for_each(port_->links(), &wire::Link::disown_backlog);
  // Each child of a server must have keys of its own, even if the device was given a seed.
  seeded_secrets_.reset();
  resources_.keys.reorder(id_policy());
  resources_.xrc_srqs.reorder(id_policy());
  if (progress_) progress_->after_fork();
  is_dormant_ = true;

  // The groups were joined, and the CM's ids made, for the parent. So nothing is said of them.
  for (auto& groups = resources_.multicast_groups; !groups.empty(); groups.erase(groups.begin())) {
    quota_.give_back(&uroce_limits::mcast_grp);
  }
  // The XRC domains' files stay claimed by the parent.
  for (const auto& [file, inherited] : std::exchange(xrc_domains, {})) {
    if (const auto domain = inherited.lock()) domain->claimed_on = nullptr;
  }
  parents_services_.push_back(connection_manager.release());
  engine().management().forget_queued();
  for (const auto& each : engines_) each->neighbour_queue().clear();
  connection_manager = std::make_unique<CmService>(*this);

  for (Context* context : contexts) context->after_fork();
}

void Device::revive() {
  if (!has_port_ || !is_dormant_.exchange(false)) return;
  if (progress_) progress_->start();
  if (on_revival) on_revival();
}

void Device::check_has_port() const {
  if (has_port_) return;
  refuse(EBUSY, "the port belongs to the parent process: open the device only after fork(), ",
         "or share it through uroced");
}

}  // namespace uroce::lib
