// A request with what must come of it, and the message that its receiver must see.
#pragma once

#include <functional>
#include <optional>

#include "test/sim/memory.h"
#include "test/support/post.h"

namespace uroce::sim {

class Inbox;

/// IBV_WR_FLUSH, which rdma-core 44 lacks.
inline constexpr auto kFlushOpcode = static_cast<ibv_wr_opcode>(14);

struct Work {
  test::Request request;
  uint32_t length = 0;
  Scatter local;
  BlockPtr target;
  /// The bytes of an inline request or an ATOMIC WRITE, wiped as soon as it is posted.
  Data copied;

  /// Kept when the request succeeds.
  std::vector<Promise> promises;
  std::function<void()> on_success;
  /// It is a bad request, and this is the error for it.
  std::optional<ibv_wc_status> expected_error;
  /// Posted in SQD, which its QP has not left yet.
  bool held = false;

  [[nodiscard]] bool signalled() const { return (request.flags & IBV_SEND_SIGNALED) != 0; }
};

struct Message {
  /// Both may be empty, as a WRITE with immediate uses a receive but not its memory.
  Message(const Work& work, Data sent, Promise write = {});

  /// `header` is the size of the slot that precedes the data.
  [[nodiscard]] bool matches(const ibv_wc& wc, Bytes received, uint32_t header = 0) const;

  ibv_wc_opcode opcode;
  unsigned int flags = 0;
  /// Or the invalidated key.
  uint32_t immediate = 0;
  uint32_t length;
  Data data;
  Promise written;
  /// Where it must arrive, if the receiver has a choice.
  const Inbox* inbox = nullptr;
};

struct OpcodeFacts {
  const char* name;
  ibv_wc_opcode completion;
};

const OpcodeFacts& facts_of(ibv_wr_opcode opcode);

/// Posts in order: through the ibv_wr_* calls if `extended`, or else as a list.
void post_all(ibv_qp* qp, bool extended, std::span<Work* const> batch);

}  // namespace uroce::sim
