// An open device on the simulated network, with the objects that most tests need.
#pragma once

#include <deque>
#include <optional>
#include <string_view>

#include "test/support/objects.h"
#include "test/support/station.h"

namespace uroce::test {

class World;

struct HostConfig {
  StationConfig station;
  /// `size` is set for you, and a zero seed is drawn from the world's.
  uroce_device_attr device{};
  size_t buffer_size = size_t{256} * 1024;
  int cq_entries = 1024;
  /// For a port with more to it than the bare station.
  std::unique_ptr<pmd::Port> (*make_port)(Station&, World&) = nullptr;
};

/// What it makes lives until the device closes, unless the test destroys it or own()s it.
class Host {
  // Declared first, so that the memory outlives the device.
  std::deque<Buffer> buffers_;
  Owned<ibv_context> device_;

 public:
  Host(World& its_world, Station& its_station, const HostConfig& config);

  /// Closes the device early. The station stays, and is silent.
  void close();

  /// In `pd`, unless another is given.
  Buffer& add_buffer(size_t size, int access = kFullAccess, ibv_pd* in = nullptr);
  [[nodiscard]] ibv_cq* create_cq(int entries = 1024) const;
  [[nodiscard]] ibv_srq* create_srq(uint32_t depth = 64, uint32_t sges = 4) const;
  /// The host's one XRC domain, opened on first use.
  ibv_xrcd* xrcd();
  /// It completes on `cq`, unless another is given.
  ibv_srq* create_xrc_srq(uint32_t depth = 64, uint32_t sges = 4, ibv_cq* on = nullptr);
  [[nodiscard]] ibv_ah* create_ah(const IpAddress& to, uint8_t gid = kIpv4Gid) const;

  // These read `cq`, unless another is given. All but poll() run the world while they wait.
  std::optional<ibv_wc> poll(ibv_cq* from = nullptr) const;
  ibv_wc completion(ibv_cq* from = nullptr, Where where = {}) const;
  /// Fails unless the next completion has this id and status.
  ibv_wc expect(uint64_t id, ibv_wc_status status = IBV_WC_SUCCESS, ibv_cq* from = nullptr,
                Where where = {}) const;
  /// Runs the world for a millisecond first.
  void expect_no_completion(ibv_cq* from = nullptr, Where where = {}) const;

  // The events come acknowledged. The device's async_fd is non-blocking.
  [[nodiscard]] std::optional<ibv_async_event> poll_event() const;
  ibv_async_event expect_event(ibv_event_type type, Where where = {}) const;
  /// Runs the world for a millisecond first.
  void expect_no_event(Where where = {}) const;

  /// Fails if the device has no counter of that name.
  [[nodiscard]] uint64_t counter(std::string_view name, Where where = {}) const;

  /// The world does not poll the device meanwhile, as if its thread had lost its CPU.
  void pause(Duration duration);
  /// Polls the device. Unless it has paused, the host has slept until there was work.
  void wake();
  [[nodiscard]] bool is_paused() const;

  /// When a poll is next worth while.
  [[nodiscard]] Time next_work() const;

  World& world;
  Station& station;
  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
  Buffer& buffer;

 private:
  ibv_xrcd* xrcd_ = nullptr;
  bool has_paused_ = false;
  Time paused_until_{};
};

uint64_t counter(ibv_qp* qp, std::string_view name, Where where = {});

/// Such as "id 3, status 10 (the remote key is unknown)".
std::string describe(const ibv_wc& wc);

}  // namespace uroce::test
