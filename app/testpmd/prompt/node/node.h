// One end of the link: a device, the objects on it, and what has happened there.
#pragma once

#include "app/testpmd/base/device.h"
#include "app/testpmd/prompt/frames/frame_hook.h"
#include "app/testpmd/prompt/node/connector.h"

namespace uroce::testpmd::prompt {

/// What a line's label calls an end.
enum class Side : uint8_t { kTester, kPeer };

/// `object` may be null.
Record event_record(uint64_t type, const Object* object);

/// Functions here throw Error.
class Node {
 public:
  Node(Side side, const Device& own_device);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  [[nodiscard]] Side side() const { return side_; }
  ibv_xrcd* xrc_domain();
  Connector& connector();
  /// Refuses on a device of the system.
  FrameHook& frame_hook();

  /// Since they were last cleared.
  [[nodiscard]] Record counters() const { return device.counters().since(cleared_); }
  void clear_counters();

  /// The one that is called `name`, of that kind unless `kind` is empty.
  [[nodiscard]] std::shared_ptr<Object> find(const std::string& name, std::string_view kind) const;
  template <class T>
  [[nodiscard]] std::shared_ptr<T> get(const std::string& name) const {
    return std::static_pointer_cast<T>(find(name, T::kKind));
  }
  /// The region that is called `name`, or the newest if that is empty; or null if there is none.
  [[nodiscard]] std::shared_ptr<Region> region(const std::string& name) const;
  /// Oldest first.
  [[nodiscard]] const std::vector<std::shared_ptr<Object>>& objects() const { return objects_; }
  [[nodiscard]] Words names(std::string_view kind) const;
  /// Returns the name if it is free.
  [[nodiscard]] std::string new_name(const std::string& name) const;
  void add(std::shared_ptr<Object> object) { objects_.push_back(std::move(object)); }
  void destroy(const std::string& name, std::string_view kind);
  void forget_qp(uint32_t number);

  void note_event(Record event);
  /// Those that nobody has taken, oldest first.
  std::deque<Record>& events() { return events_; }

  /// Drives the device once, and returns whether anything happened.
  bool step();
  /// Destroys every object, and ends the faults and the capture.
  void reset();

  const Device& device;
  const Provider& verbs = device.verbs;
  /// Where `connect`, `sync` and `start` go.
  std::optional<IpAddress> peer;
  /// The flags of uroce_set_recovery().
  uint32_t recovery = 0;
  /// For each direction, the last frame that `expect` has matched.
  std::array<uint64_t, 2> judged_frames{};
  /// The counters and the time at the last `show port stats`.
  std::optional<std::pair<Record, Instant>> last_shown;

 private:
  void destroy_all();
  bool take_event();

  Side side_;
  Owned<ibv_xrcd> xrc_domain_{nullptr, nullptr};
  std::optional<FrameHook> frame_hook_;
  std::optional<Connector> connector_;
  std::vector<std::shared_ptr<Object>> objects_;
  std::deque<Record> events_;
  Record cleared_;
};

}  // namespace uroce::testpmd::prompt
