// A process of a shared device that keeps none of the rules.
#pragma once

#include <deque>
#include <map>

#include "pmd/shared/protocol.h"
#include "test/fuzz/input.h"

namespace uroce::fuzz {

class Rogue {
 public:
  /// The frames for this QP and for `group` come to it, and it never reads them.
  Rogue(const rings::Folder& folder, QpNumber qp, const IpAddress& group);

  [[nodiscard]] const rings::Registry& registry() const { return registry_; }

  /// An empty input gives a good greeting, which tell() and write() send if there has been none.
  void greet(Input& input, rings::Slot to, Bytes record = {});
  void hang_up(rings::Slot to) { callees_.erase(to); }
  void tell(rings::Slot to, Bytes message);
  /// Unless the ring is full.
  void write(rings::Slot to, Bytes frame, uint16_t stripped_vlan = 0);

  /// Maps the rings that others have opened to it, and may answer or drop them.
  void take_calls(Input& input);
  /// On the head, a stamp or a frame of any ring, its own or another's.
  void scribble(Input& input);
  /// On the file in which the daemon describes its port.
  void spoil_status(Input& input) const;

 private:
  struct Callee {
    rings::Socket socket;
    rings::RingWriter ring;
  };

  Callee& callee(rings::Slot slot);

  const rings::Folder& folder_;
  rings::Registry registry_;
  rings::Socket listener_;
  std::map<rings::Slot, Callee> callees_;
  std::deque<rings::Socket> others_;
  std::deque<rings::RingMemory> rings_;
};

}  // namespace uroce::fuzz
