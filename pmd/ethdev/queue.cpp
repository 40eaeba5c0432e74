#include "pmd/ethdev/queue.h"

#include "pmd/ethdev/ethdev.h"

namespace uroce::pmd {
namespace {

std::unique_ptr<MbufRing> ring_if(bool wanted, uint32_t capacity) {
  return wanted ? std::make_unique<MbufRing>(capacity) : nullptr;
}

}  // namespace

Queue::Queue(Ethdev& port, const EthdevOptions& options, size_t index, rte_mempool* pool)
    : port_(port),
      condition_(port.condition()),
      is_first_(index == 0),
      inlet_(ring_if(options.is_applications(), port.plan().rx_descriptors)),
      outlet_(ring_if(inlet_ && options.tx_queues.empty(), port.plan().tx_descriptors)),
      link_(port.plan(),
            {options.tx_queues.empty() ? static_cast<uint16_t>(index) : options.tx_queues[index],
             pool, inlet(), outlet()},
            counters_) {}

MacAddress Queue::mac() const { return port_.plan().mac; }

uint32_t Queue::mtu() const { return port_.plan().mtu; }

bool Queue::is_nic() const { return port_.plan().is_nic; }

void Queue::add_group(const MacAddress& group) {
  if (GroupFilter* groups = port_.groups()) groups->add(group);
}

void Queue::remove_group(const MacAddress& group) {
  if (GroupFilter* groups = port_.groups()) groups->remove(group);
}

void Queue::follow_port() {
  const Condition condition = condition_.load(std::memory_order_acquire);
  running_ = condition.running;
  set_state(condition.state());
  link_.set_up(condition.up);
  next_care_ = kNever;
  if (is_first_) next_care_ = port_.next_check();
  if (!condition.up) next_care_ = Time();
  serial_.store(condition.serial, std::memory_order_release);
}

std::span<const wire::RxFrame> Queue::receive(Time now) {
  if (now >= next_care_ || !has_followed_port()) [[unlikely]] {
    return receive_with_care(now);
  }
  return link_.receive(now);
}

std::span<const wire::RxFrame> Queue::receive_with_care(Time now) {
  if (is_first_) port_.tend(now);
  follow_port();
  if (!running_) return {};
  const std::span<const wire::RxFrame> frames = link_.receive(now);
  // A frame on a link that was down is a sign that it is up, and may need an answer.
  if (is_first_ && !state().up && !frames.empty()) {
    port_.check_link();
    follow_port();
  }
  return frames;
}

void Queue::drain() {
  for (int bursts = 0; bursts < 4096 && !link_.receive(Time()).empty();) ++bursts;
}

}  // namespace uroce::pmd
