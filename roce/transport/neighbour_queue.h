// Copies of UD packets whose next hop is still being looked for by ARP or neighbour discovery.
// Holding them here lets their QP go on sending to other peers.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "roce/resource/keys.h"
#include "roce/transport/path.h"

namespace uroce::roce {

class NeighbourQueue {
 public:
  /// A live neighbour answers well within this time. Only after it may a QP drop a datagram for
  /// lack of room, or complete one that has not been sent.
  static constexpr Duration kAnswerTime = std::chrono::milliseconds(10);
  static constexpr size_t kMaxPerNeighbour = 256;
  static constexpr size_t kMaxInAll = 4096;

  struct Datagram {
    Path path;
    Flow flow;
    Serial sender;
    /// From the BTH to the end of the payload.
    std::vector<uint8_t> transport;
  };

  struct Neighbour {
    /// kAnswerTime after the first datagram to it.
    Time answer_expected_by;
    std::deque<Datagram> datagrams;
  };

  /// The entry of an unresolved address. Null if there is no memory.
  Neighbour* find_or_add(const IpAddress& address, Time now) noexcept try {
    auto found = neighbours_.find(address);
    if (found == neighbours_.end())
      found = neighbours_.emplace(address, Neighbour{now + kAnswerTime}).first;
    return &found->second;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  [[nodiscard]] bool has_room(const Neighbour& neighbour) const {
    return neighbour.datagrams.size() < kMaxPerNeighbour && size_ < kMaxInAll;
  }
  /// False if there is no room or no memory.
  bool push(Neighbour& neighbour, const Path& path, const Flow& flow, Serial sender,
            Bytes transport) noexcept try {
    if (!has_room(neighbour)) return false;
    neighbour.datagrams.push_back({path, flow, sender, {transport.begin(), transport.end()}});
    ++size_;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  void network_changed() { has_work_ = !neighbours_.empty(); }
  [[nodiscard]] bool has_work() const { return has_work_; }

  enum class Outcome : uint8_t { sent, unresolved, no_room };

  /// Offers each neighbour's datagrams to `send`, oldest first, and forgets the neighbours that
  /// then have none.
  template <class Send>
  void drain(Send send) {
    for (auto entry = neighbours_.begin(); entry != neighbours_.end();) {
      std::deque<Datagram>& datagrams = entry->second.datagrams;
      Outcome outcome = Outcome::sent;
      while (!datagrams.empty() && (outcome = send(datagrams.front())) == Outcome::sent) {
        datagrams.pop_front();
        --size_;
      }
      if (outcome == Outcome::no_room) return;
      entry = outcome == Outcome::sent ? neighbours_.erase(entry) : std::next(entry);
    }
    has_work_ = false;
  }

  void clear() {
    neighbours_.clear();
    size_ = 0;
  }

 private:
  bool has_work_ = false;
  size_t size_ = 0;
  std::map<IpAddress, Neighbour> neighbours_;
};

}  // namespace uroce::roce
