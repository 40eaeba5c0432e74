// Rules that decide the fate of frames. The same frames in the same order always fare the same.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "app/testpmd/prompt/frames/frame.h"
#include "roce/base/random.h"

namespace uroce::testpmd::prompt {

enum class Direction : uint8_t { kRx, kTx };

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

  /// Of the frames that match, it strikes the nth and each `every` after that, `count` at most.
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

  /// How far a QP has come with its peer's requests.
  struct Progress {
    /// The last that it has carried out.
    Psn psn;
    uint32_t msn;
  };

  /// Returns its number. They count from 1 after clear().
  size_t add(Rule rule);
  void remove(size_t number);
  /// Frames that are held still go on in their time.
  void clear();
  [[nodiscard]] const std::map<size_t, Rule>& rules() const { return rules_; }

  /// Frames name only the QP that they go to, so rules must be told which talk to each other.
  /// The first rule forgets all progress. Unless told again, a QP's next ACK tells it, and until
  /// then no rule answers for that QP.
  void connect(uint32_t qp, const Peer& peer, Progress progress);
  void disconnect(uint32_t qp);

  /// Nothing if the frame goes on untouched, or else the frames that go in its place.
  std::optional<std::vector<Octets>> apply(Direction direction, Bytes bytes, Instant now);

  void hold(HeldFrame frame, Instant until);
  /// The frames whose time has come, in order.
  std::vector<HeldFrame> take_due(Instant now);
  /// For each of those, once it is on its way.
  void note_released(const HeldFrame& frame);
  /// How many were lost as too many were held.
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
    /// The last of them that asked for an ACK, until the engine has accepted or refused it.
    std::optional<Psn> unanswered;
    /// A request that the engine never got. A responder ignores those after it.
    std::optional<Psn> awaited;
    /// To that request. It acknowledges all before, so it waits until the engine has got those.
    std::optional<Frame> answer;
    /// Until it has left, the engine must not get a resend, as its ACK would overtake the answer.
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
  void strike(Rule& rule, Effects& effects, Connection* connection);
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
