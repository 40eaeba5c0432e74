// The neighbour cache, for ARP and IPv6 neighbour discovery: each neighbour's MAC, and when to
// solicit it again.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "pmd/host/counters.h"
#include "roce/wire/network.h"

namespace uroce::pmd {

class Neighbours {
 public:
  static constexpr size_t kCapacity = 16384;
  /// Hosts that we never asked for are remembered only while the table is smaller than this.
  static constexpr size_t kUnaskedCapacity = 1024;
  /// How long an answer is trusted before a neighbour that is still in use is asked again.
  static constexpr Duration kTrusted = std::chrono::seconds(30);
  /// How long after that an unused neighbour is forgotten.
  static constexpr Duration kUnused = std::chrono::seconds(60);
  /// How long a silent neighbour is reported as unreachable.
  static constexpr Duration kGivenUp = std::chrono::seconds(1);

  /// What a message says of its sender's MAC.
  enum class Evidence : uint8_t {
    /// A reply to our request.
    answer,
    /// A request for our address. We will probably need to send to its sender.
    question,
    /// An unsolicited announcement. It updates an existing entry, and creates none.
    announcement,
  };

  struct Request {
    IpAddress target;
    /// The destination of a unicast request. Without it the request is broadcast.
    std::optional<MacAddress> mac;
  };

  struct Listed {
    IpAddress address;
    const char* state;
    /// Zero while the neighbour is unresolved.
    MacAddress mac;
  };

  explicit Neighbours(Counters& counters) : counters_(counters) {}

  /// Starts to look for a neighbour that is not known, which may throw std::bad_alloc.
  wire::NextHop find(const IpAddress& address, Time now);
  [[nodiscard]] std::optional<MacAddress> known_mac(const IpAddress& address) const;
  [[nodiscard]] bool is_permanent(const IpAddress& address) const;
  /// In the order of their addresses. Without `after` it gives the first.
  [[nodiscard]] std::optional<Listed> next(const std::optional<IpAddress>& after) const;

  void learn(const IpAddress& address, const MacAddress& mac, Evidence evidence, Time now);
  /// Throws Error if the table is full.
  void set_permanent(const IpAddress& address, const MacAddress& mac);
  void forget(const IpAddress& address);
  /// For a link that has come up: every learnt MAC must be confirmed, and every resolution
  /// restarts.
  void confirm_all(Time now);

  /// Runs the timers that are due, until one of them calls for a request.
  std::optional<Request> next_request(Time now);
  [[nodiscard]] Time deadline() const {
    return std::min(next_timer(), has_changed_ ? next_report_ : kNever);
  }

  /// Whether an entry has changed, so that callers of find() should ask again. It clears the flag.
  bool take_change(Time now);

 private:
  enum class State : uint8_t { asking, failed, trusted, stale, checking, permanent };

  struct Entry {
    State state = State::failed;
    uint8_t requests = 0;
    MacAddress mac;
    Time due = kNever;

    [[nodiscard]] bool has_mac() const { return state != State::asking && state != State::failed; }
  };

  using Table = std::map<IpAddress, Entry>;

  [[nodiscard]] Time next_timer() const {
    return timers_.empty() ? kNever : timers_.begin()->first;
  }
  /// Adds an entry, unless the address has one.
  Table::iterator add(const IpAddress& address);
  void remove(Table::iterator item);
  void enter(Table::iterator item, State state, Time due);
  void schedule(Table::iterator item, Time due);
  std::optional<Request> expire(Table::iterator item, Time now);

  Counters& counters_;
  Table table_;
  /// Each entry always has a timer, so that only adding an entry allocates.
  std::set<std::pair<Time, IpAddress>> timers_;
  /// How many entries are `asking`.
  size_t searches_ = 0;
  bool has_changed_ = false;
  Time next_report_{};
  /// A find() failed because the table was full, so freeing an entry counts as a change.
  bool overflowed_ = false;
};

}  // namespace uroce::pmd
