// A process of a shared device that keeps none of the rules.
#pragma once

#include <deque>
#include <map>

#include "pmd/shared/claims.h"
#include "pmd/shared/open.h"
#include "pmd/shared/protocol.h"
#include "test/fuzz/input.h"

namespace uroce::fuzz {

class Rogue {
 public:
  /// The frames for this QP and for `group` come to it, and it never reads them.
  Rogue(const shared::Place& place, QpNumber qp, const IpAddress& group);

  [[nodiscard]] const rings::Registry& registry() const { return membership_.registry; }
  [[nodiscard]] const shared::Claims& claims() const { return claims_; }

  /// An empty input gives a good greeting, which tell() and write() send if there has been none.
  void greet(Input& input, rings::Slot to, Bytes record = {});
  void tell(rings::Slot to, Bytes message);
  /// Unless the ring is full.
  void write(rings::Slot to, Bytes frame, uint16_t stripped_vlan = 0);

  /// Maps the rings that others have opened to it, and may answer or drop them.
  void take_calls(Input& input);
  /// On the head, a stamp or a frame of any ring, its own or another's.
  void scribble(Input& input);
  /// On the daemon's description of its port.
  void spoil_status(Input& input) const;

 private:
  struct Callee {
    rings::RingMemory memory;
    FrameWriter frames{memory.frames()};
    FrameWriter notes{memory.notes()};
  };

  Callee& callee(rings::Slot slot);

  rings::Membership membership_;
  rings::LockFile ports_{membership_.files->ports};
  shared::Claims claims_{membership_.registry, ports_};
  std::map<rings::Slot, Callee> callees_;
  std::deque<rings::Socket> others_;
  std::deque<rings::RingMemory> rings_;
};

}  // namespace uroce::fuzz
