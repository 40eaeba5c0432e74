// What all verbs objects share: an owner, a place in the quota, and a count of their users.
#pragma once

#include <atomic>
#include <boost/intrusive/list_hook.hpp>
#include <utility>

#include "lib/device/locked_engine.h"
#include "lib/device/quota.h"

namespace uroce::lib {

class Context;
class Device;

/// In an order in which closing a context can destroy them: users before what they use.
enum class Kind : uint8_t { qp, srq, mw, mr, ah, cq, channel, dm, xrcd, pd, td, count };

/// Made and destroyed under the device's lock. Its context owns it.
class Object {
 public:
  Object(Context& context, Kind kind);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] Device& device() const;

  /// Throws EBUSY if another object needs this one.
  virtual void check_unused() const;

  /// See fork.cpp.
  virtual void after_fork() noexcept;

  /// Queues an asynchronous event that names this object.
  void announce(const ibv_async_event& event);

  // An object outlives the events about it that the program has taken and not acknowledged.
  void note_event_taken() { ++open_events_; }
  void acknowledge_events(uint32_t count) { open_events_ -= static_cast<int32_t>(count); }
  [[nodiscard]] bool has_open_events() const { return open_events_ > 0; }

  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>
      hook;

 private:
  template <class T>
  friend class Use;

  Context& context_;
  std::atomic<int32_t> open_events_ = 0;
  uint32_t users_ : 28 = 0;
  Kind kind_ : 4;
};

/// A reference that keeps an object from being destroyed. It needs the device's lock.
template <class T>
class Use {
 public:
  Use() = default;
  explicit Use(T* object) : object_(object) {
    if (object_ != nullptr) ++static_cast<Object*>(object_)->users_;
  }
  Use(Use&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Use& operator=(Use&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Use() {
    if (object_ != nullptr) --static_cast<Object*>(object_)->users_;
  }

  [[nodiscard]] T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

/// The struct that the program sees, as a base from which the object can be found again.
template <class Verbs>
struct Face {
  using FaceType = Face;
  Verbs verbs{};
};

/// `verbs` points at the start of T's face, as an ibv_cq does at that of an ibv_cq_ex.
template <class T>
T& owner_of(void* verbs) {
  return static_cast<T&>(*static_cast<typename T::FaceType*>(verbs));
}

/// As owner_of(), for an argument that may be null or another context's.
template <class T>
T& argument(const Context& context, void* verbs, std::string_view name) {
  if (verbs == nullptr) refuse(EINVAL, name, " is NULL");
  T& object = owner_of<T>(verbs);
  if (&object.context() != &context) refuse(EINVAL, name, " belongs to another context");
  return object;
}

/// Returns, with the lock held again, once the object may be destroyed. Throws EBUSY.
void wait_for_acknowledgements(Object& object, DeviceLock& owner);

/// Returns 0 or an errno.
int destroy(Object& object) noexcept;

}  // namespace uroce::lib
