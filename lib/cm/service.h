// A device's connection manager, with the channels and ids that the program has made.
#pragma once

#include <mutex>
#include <unordered_map>

#include "lib/cm/event.h"
#include "lib/device/device.h"
#include "roce/cm/manager.h"

namespace uroce::lib {

class CmChannel final : public rdma_event_channel, public cm::Channel {
 public:
  CmChannel(CmService& service, ibv_context* context)
      : rdma_event_channel{}, service_(service), context_(context) {
    fd = descriptor_.fd();
  }

  [[nodiscard]] CmService& service() const { return service_; }
  [[nodiscard]] ibv_context* context() const { return context_; }
  [[nodiscard]] const EventFd& descriptor() const { return descriptor_; }

 private:
  void event_added() noexcept override { descriptor_.raise(); }
  void event_removed() noexcept override { descriptor_.lower(); }

  CmService& service_;
  ibv_context* context_;
  EventFd descriptor_;
};

/// The protocol runs under the device's lock. A uroce_cm_* call also calls verbs, which take that
/// lock themselves, so it cannot hold it throughout. It holds serialise() instead, which is taken
/// first.
class CmService final : public Service {
 public:
  /// A cm::Id, with the device's lock held for as long as this lives.
  struct LockedId {
    DeviceLock owner;
    cm::Id& id;

    cm::Id* operator->() const { return &id; }
  };

  explicit CmService(Device& device);

  static CmService& of(ibv_context* context);

  [[nodiscard]] std::unique_lock<std::mutex> serialise() { return std::unique_lock(calls_); }
  [[nodiscard]] Time now() const { return device_.now(); }
  [[nodiscard]] cm::Manager& manager() { return manager_; }

  // These need serialise(), and throw Error.
  [[nodiscard]] LockedId lock(cm::IdHandle handle) { return {device_.lock(), manager_.id(handle)}; }
  CmChannel& create_channel(ibv_context* context);
  void destroy_channel(CmChannel& channel);
  CmEndpoint& create_endpoint(CmChannel& channel, void* context, rdma_port_space space);
  void destroy_endpoint(CmEndpoint& endpoint);
  void migrate(CmEndpoint& endpoint, CmChannel& channel);

  /// Null, with errno set, if a non-blocking channel is empty or a signal came. Call it without
  /// serialise().
  std::unique_ptr<CmEvent> get_event(CmChannel& channel);

  void append_counters(std::vector<pmd::NamedCount>& counts) const override;

 private:
  std::shared_ptr<CmEndpoint> make_endpoint(const cm::Id& id, CmChannel& channel, void* context);
  /// Null if the channel is empty, or if its next event is not for the program to see.
  std::unique_ptr<CmEvent> take_event(CmChannel& channel);

  Device& device_;
  std::mutex calls_;
  std::unordered_map<const CmChannel*, std::unique_ptr<CmChannel>> channels_;
  std::unique_ptr<cm::Registry> registry_;
  cm::Manager manager_;
  std::unordered_map<cm::IdHandle, std::shared_ptr<CmEndpoint>> endpoints_;
};

}  // namespace uroce::lib
