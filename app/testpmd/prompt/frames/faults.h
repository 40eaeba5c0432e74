// Rules that inject faults into frames. The same frames in the same order always get the same
// faults.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "app/testpmd/prompt/frames/frame.h"
#include "roce/base/random.h"

namespace uroce::testpmd::prompt {

enum class Direction : uint8_t { kRx, kTx };

inline constexpr auto kDirections = numbered(0, "rx", "tx");

enum class Action : uint8_t {
  kDrop,
  kDuplicate,
  kDelay,
  kReorder,
  kCorrupt,
  kMark,
  kRewrite,
  // These answer a request in the engine's place.
  kNak,
  kRnr,
  kSilence,
  kCredits,
};

struct Rule {
  /// As it was typed.
  std::string text;
  Action action = Action::kDrop;
  Direction direction = Direction::kRx;

  std::vector<uint64_t> opcodes;
  /// Our own number of the QP. Without it, the rule is for all but the connection manager's.
  std::optional<uint32_t> qp;
  std::optional<uint32_t> psn;

  /// Of the frames that match, it hits the nth and each `every` after that, `count` at most.
  uint64_t nth = 1;
  uint64_t every = 1;
  uint64_t count = UINT64_MAX;
  double probability = 1;
  Random random{1};

  /// The nanoseconds of a delay, the frames that overtake, or the code of an answer.
  uint64_t amount = 0;
  /// What a rewrite puts in, or adds if it is relative.
  Argument field;
  bool relative = false;

  uint64_t matched = 0;
  uint64_t hits = 0;
};

struct HeldFrame {
  Direction direction;
  Octets bytes;
  /// The QP in whose place it answers.
  std::optional<uint32_t> answers_for;
};

class FaultRules {
 public:
  /// A frame that waits to be overtaken goes on after this long in any case.
  static constexpr Interval kLongestWait = std::chrono::milliseconds(50);

  struct Peer {
    IpAddress address;
    uint32_t qp = 0;
    uint32_t path_mtu = 0;
  };

  /// A responder's state.
  struct Progress {
    /// Of the last request that it has executed.
    Psn psn;
    uint32_t msn;
  };

  /// Returns its number. They count from 1 after clear().
  size_t add(Rule rule);
  void remove(size_t number);
  /// Frames that are being delayed are still delivered when they are due.
  void clear();
  [[nodiscard]] const std::map<size_t, Rule>& rules() const { return rules_; }

  /// A frame names only its destination QP, so the rules must be told which QPs are connected.
  /// Adding the first rule forgets every QP's progress. No rule answers for a QP until this call,
  /// or the QP's next ACK, supplies it again.
  void connect(uint32_t qp, const Peer& peer, Progress progress);
  void disconnect(uint32_t qp);

  /// Nothing if the frame goes on untouched, or else the frames that go in its place.
  std::optional<std::vector<Octets>> apply(Direction direction, Bytes bytes, Instant now);

  void hold(HeldFrame frame, Instant until);
  /// The frames whose time has come, in order.
  std::vector<HeldFrame> take_due(Instant now);
  /// Call it for each of those frames, once that has been sent.
  void note_released(const HeldFrame& frame);
  /// How many frames were lost because too many were being held.
  [[nodiscard]] uint64_t overflows() const { return overflows_; }

 private:
  struct Credits {
    uint64_t count;
    Psn from;
    bool granted = false;
  };

  struct Connection {
    Peer peer;
    std::optional<Progress> progress;
    /// The engine has got every request before this one. It is known once the progress is.
    Psn expected;
    /// The last request that asked for an ACK, until the engine has accepted or refused it.
    std::optional<Psn> unanswered;
    /// A request that the engine never got. A responder ignores those after it.
    std::optional<Psn> awaited;
    /// Our NAK of that request. It acknowledges all earlier PSNs, so it is held until the engine
    /// has
    /// got those requests and sent the ACKs that they asked for.
    std::optional<Frame> answer;
    /// Until that NAK has left, the engine must not get a resend, as its ACK would overtake the
    /// answer.
    bool holds_answer = false;
    std::optional<Credits> credits;
  };

  struct Overtaken {
    HeldFrame frame;
    uint64_t frames_left;
    Instant until;
  };

  struct Effects;

  std::optional<uint32_t> own_qp(Direction direction, const Frame& frame) const;
  static void note_answer(Connection& connection, const Frame& frame);
  static void note_request(Connection& connection, const Frame& frame);
  static bool follow(Connection& connection, Direction direction, Effects& effects);
  void add_effect(Rule& rule, Effects& effects, Connection* connection);
  void answer(const Rule& rule, const Frame& request, Connection& connection);
  void take_answers(std::vector<HeldFrame>& due);
  std::optional<std::vector<Octets>> carry_out(Direction direction, Effects& effects, Instant now);

  std::map<size_t, Rule> rules_;
  size_t last_number_ = 0;
  std::map<uint32_t, Connection> connections_;
  /// By the peer and its QP's number.
  std::map<std::pair<IpAddress, uint32_t>, uint32_t> own_qps_;
  /// The QPs that may have an answer waiting.
  std::set<uint32_t> answering_;
  std::multimap<Instant, HeldFrame> held_;
  std::deque<Overtaken> overtaken_;
  uint64_t overflows_ = 0;
};

}  // namespace uroce::testpmd::prompt
