// One opening of a device: the struct ibv_context, its objects and its events.
#pragma once

#include <boost/intrusive/list.hpp>

#include "lib/base/boundary.h"
#include "lib/device/async_events.h"
#include "lib/device/device.h"

namespace uroce::lib {

class Context : public Face<verbs_context> {
 public:
  using Objects = boost::intrusive::list<
      Object, boost::intrusive::member_hook<Object, decltype(Object::hook), &Object::hook>,
      boost::intrusive::constant_time_size<false>>;

  explicit Context(std::shared_ptr<Device> device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  /// Destroys the objects that are left.
  ~Context();

  static Context& of(ibv_context* context) {
    return owner_of<Context>(reinterpret_cast<char*>(context) - offsetof(verbs_context, context));
  }

  ibv_context* plain() { return &verbs.context; }
  [[nodiscard]] Device& device() const { return *device_; }
  AsyncEvents& events() { return events_; }

  void adopt(Kind kind, Object& object) { objects_[static_cast<size_t>(kind)].push_front(object); }
  [[nodiscard]] const Objects& objects(Kind kind) const {
    return objects_[static_cast<size_t>(kind)];
  }
  /// Destroying a QP would discard them, and one may be the ACK of its last message.
  void send_pending_packets() const;
  void after_fork() noexcept;

 private:
  std::shared_ptr<Device> device_;
  AsyncEvents events_;
  /// Newest first.
  std::array<Objects, static_cast<size_t>(Kind::count)> objects_;
};

/// Makes an object under the lock and returns its face, or null with errno set.
template <class T, class... Arguments>
auto* create(ibv_context* verbs, Arguments&&... arguments) noexcept {
  return null_on_error([&] {
    Context& context = Context::of(verbs);
    const auto owner = context.device().lock();
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): null_on_error() catches
    return &(new T(context, std::forward<Arguments>(arguments)...))->verbs;
  });
}

/// Runs `call` on the device under its lock. Returns 0 or an errno.
template <class Call>
int control(ibv_context* verbs, Call&& call) noexcept {
  return errno_of([&] {
    Device& device = Device::of(verbs);
    const auto owner = device.lock();
    call(device);
  });
}

/// Throws EOPNOTSUPP if `bits` has any but the `known` ones.
inline void check_known(std::string_view name, uint64_t bits, uint64_t known) {
  if ((bits & ~known) != 0) refuse(EOPNOTSUPP, name, " has unsupported bits: ", bits & ~known);
}

}  // namespace uroce::lib
