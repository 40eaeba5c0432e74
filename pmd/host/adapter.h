// A bare Ethernet port: a link that delivers every frame, RoCE or not.
#pragma once

#include <utility>

#include "roce/wire/inet.h"
#include "roce/wire/link.h"

namespace uroce::pmd {

/// Ethernet's shortest frame, without its FCS.
inline constexpr uint32_t kMinFrameSize = 60;

constexpr uint32_t frame_size_for(uint32_t mtu) {
  return mtu + sizeof(wire::Ethernet) + sizeof(wire::VlanTag);
}

class Adapter : public wire::Link {
 public:
  struct State {
    bool up = false;
    uint32_t megabits_per_second = 0;
    /// Changes when a bond fails over, after which the switches must learn where we are.
    uint8_t active_member = 0;
    bool operator==(const State&) const = default;
  };

  /// The state that receive() last read from the port.
  [[nodiscard]] const State& state() const { return state_; }

  /// Counts the changes of the state.
  [[nodiscard]] uint32_t state_serial() const { return state_serial_; }

  [[nodiscard]] virtual MacAddress mac() const = 0;
  [[nodiscard]] virtual uint32_t mtu() const = 0;

  /// Lets a multicast MAC through the port's filter. Each addition needs a removal. Throws Error
  /// if the port refuses.
  virtual void add_group(const MacAddress& group) = 0;
  virtual void remove_group(const MacAddress& group) = 0;

 protected:
  void set_state(State state) {
    if (std::exchange(state_, state) != state) ++state_serial_;
  }

 private:
  State state_;
  uint32_t state_serial_ = 0;
};

}  // namespace uroce::pmd
