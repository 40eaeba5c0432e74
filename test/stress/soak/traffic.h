// The requests of one end of a connection, and the checks on all that completes there.
//
// Every message is a slice of one table of random bytes that all processes have, and its kind,
// place and length follow from the connection's seed and its number.
#pragma once

#include <uroce/device.h>
#include <uroce/verbs.h>

#include <deque>
#include <span>

#include "roce/base/error.h"
#include "roce/base/random.h"
#include "test/stress/soak/board.h"

namespace uroce::soak {

inline void must(int result) {
  if (result != 0) refuse(EIO, uroce_last_error());
}

template <class T>
T* must(T* object) {
  must(object == nullptr ? -1 : 0);
  return object;
}

inline constexpr uint32_t kDepth = 8;
inline constexpr uint32_t kLongest = 12'000;
inline constexpr uint32_t kTableSize = 1 << 20;

/// What one end of a connection registers.
struct Landing {
  using Slot = std::array<uint8_t, kLongest>;

  uint64_t counter;
  std::array<Slot, kDepth> received;
  std::array<Slot, kDepth> read;
  /// A WRITE needs a receive only for its last packet, so one more may be under way.
  std::array<Slot, kDepth + 1> written;
};

/// Where the peer may READ and WRITE.
struct Memory {
  uint64_t table;
  uint64_t landing;
  uint32_t table_key;
  uint32_t landing_key;
};

class Traffic {
 public:
  struct Parts {
    Board& board;
    ibv_qp* qp;
    const ibv_mr& table;
    const ibv_mr& landing;
  };

  /// Posts the receives. The peer has the two seeds the other way round.
  Traffic(const Parts& parts, uint64_t own_seed, uint64_t peer_seed);

  /// Fills the send queue, up to `total` requests in all. Once those have completed, it sends a
  /// last message that says so.
  void post(const Memory& peer, uint64_t total);
  /// Returns whether anything completed.
  bool reap();

  [[nodiscard]] uint64_t posted() const { return posted_; }
  [[nodiscard]] bool is_sending() const { return !outstanding_.empty(); }
  [[nodiscard]] bool has_sent_last() const { return has_sent_last_; }
  [[nodiscard]] bool has_heard_last() const { return has_heard_last_; }
  /// Whether each request and receive has had its completion.
  [[nodiscard]] bool is_drained() const { return !is_sending() && receives_done_ == receives_; }
  /// The first error other than a flush, if any.
  [[nodiscard]] const char* error() const { return error_; }

 private:
  struct Slice {
    uint32_t offset;
    uint32_t length;
    bool is_written;
  };

  struct Request {
    ibv_wr_opcode opcode;
    Slice slice;
  };

  static Slice draw_slice(Random& random);
  void post_receive();
  void post_request(const Request& request, const Memory& peer);
  void take_receive(const ibv_wc& wc);
  void take_send(const ibv_wc& wc);
  bool has_failed(const ibv_wc& wc, bool& queue_has_failed);
  void check_bytes(const Landing::Slot& slot, Slice slice, const char* what) const;

  Parts parts_;
  Landing& landing_;
  /// The first two give the messages that need a receive, and the third everything else.
  Random own_messages_;
  Random peer_messages_;
  Random choices_;

  std::deque<Request> outstanding_;
  uint64_t posted_ = 0;
  uint32_t messages_sent_ = 0;
  uint64_t additions_ = 0;
  uint64_t receives_ = 0;
  uint64_t receives_done_ = 0;
  bool has_sent_last_ = false;
  bool has_heard_last_ = false;
  bool sends_have_failed_ = false;
  bool receives_have_failed_ = false;
  const char* error_ = nullptr;
};

}  // namespace uroce::soak
