#include "app/testpmd/prompt/node/node.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "app/testpmd/base/polling.h"
#include "app/testpmd/prompt/node/names.h"
#include "lib/device/event_element.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint8_t kPortNumber = 1;
constexpr size_t kMostEvents = 4096;

const Object* subject_of(const ibv_async_event& event) {
  struct UserContext {
    void* operator()(ibv_cq* cq) const { return cq->cq_context; }
    void* operator()(ibv_srq* srq) const { return srq->srq_context; }
    void* operator()(ibv_qp* qp) const { return qp->qp_context; }
  };
  return static_cast<const Object*>(lib::visit_element(event, UserContext{}));
}

Record system_counters(const ibv_device& device) {
  std::map<std::string, uint64_t> sorted;
  for (const char* folder : {"counters", "hw_counters"}) {
    std::error_code absent;
    const std::string path = text(device.ibdev_path, "/ports/", kPortNumber, "/", folder);
    for (const auto& file : std::filesystem::directory_iterator(path, absent)) {
      uint64_t count = 0;
      if (std::ifstream(file.path()) >> count) sorted[file.path().filename()] = count;
    }
  }
  sorted.erase("lifespan");
  Record record;
  for (const auto& [name, count] : sorted) record.add(name, count);
  return record;
}

}  // namespace

Choices sides() {
  static constexpr std::array<Choice, 2> kSides{{{"tester", 0}, {"peer", 1}}};
  return kSides;
}

Record event_record(uint64_t type, const Object* object) {
  Record record;
  record.add_choice("event", type, event_types());
  return object == nullptr ? record : record.add_text("on", object->name);
}

Node::Node(Side side, const Device& device)
    : verbs(uroce_provider()), side_(side), device_(&device), context_(device.context()) {
  frame_hook_.emplace(context_);
  open();
}

Node::Node(Side side, std::string_view system_device)
    : verbs(system_provider()),
      side_(side),
      system_(open_system_device(system_device)),
      context_(system_.get()) {
  open();
}

void Node::open() {
  pd_ = {verbs.check(verbs.alloc_pd(context_), "allocate a protection domain"), verbs.dealloc_pd};
  make_non_blocking(context_->async_fd);
}

Node::~Node() { destroy_all(); }

// A QP may hold a window, and a window a region.
void Node::destroy_all() {
  for (const std::string_view kind : {QueuePair::kKind, Window::kKind}) {
    std::erase_if(objects_, [kind](const auto& object) { return object->kind() == kind; });
  }
  objects_.clear();
}

void Node::reset() {
  destroy_all();
  if (connector_) connector_->reset();
  events_.clear();
  clear_counters();
  if (!frame_hook_) return;
  frame_hook_->edit([](FaultRules& rules) { rules.clear(); });
  frame_hook_->forget_capture();
}

ibv_xrcd* Node::xrc_domain() {
  if (!xrc_domain_) {
    ibv_xrcd_init_attr attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    xrc_domain_ = {verbs.check(ibv_open_xrcd(context_, &attr), "open an XRC domain"),
                   ibv_close_xrcd};
  }
  return xrc_domain_.get();
}

Connector& Node::connector() { return connector_ ? *connector_ : connector_.emplace(*this); }

const Device& Node::device() const {
  if (device_ == nullptr) refuse(EOPNOTSUPP, "that needs a uroce port, not a --verbs-device");
  return *device_;
}

FrameHook& Node::frame_hook() {
  static_cast<void>(device());
  return *frame_hook_;
}

ibv_port_attr Node::query_port() const {
  ibv_port_attr attr{};
  verbs.check(verbs.query_port(context_, kPortNumber, &attr), "query the port");
  return attr;
}

ibv_device_attr Node::query_device() const {
  ibv_device_attr attr{};
  verbs.check(verbs.query_device(context_, &attr), "query the device");
  return attr;
}

std::vector<ibv_gid_entry> Node::gids() const {
  std::vector<ibv_gid_entry> all(query_port().gid_tbl_len * query_device().phys_port_cnt);
  const ssize_t count = verbs.query_gid_table(context_, all.data(), all.size(), 0);
  verbs.check(count < 0 ? static_cast<int>(-count) : 0, "read the port's addresses");
  all.resize(count);
  std::erase_if(all, [](const ibv_gid_entry& entry) {
    return entry.port_num != kPortNumber || entry.gid_type != IBV_GID_TYPE_ROCE_V2;
  });
  return all;
}

ibv_ah_attr Node::path_to(const Address& destination) const {
  return path_from(gids(), destination);
}

Record Node::raw_counters() const {
  if (!is_uroce()) return system_counters(*context_->device);
  Record record;
  for (const uroce_counter& counter : device_->all_counters()) {
    record.add(counter.name, counter.value);
  }
  return record;
}

Record Node::counters() const {
  Record record;
  for (const Field& raw : raw_counters().fields) {
    const auto cleared = cleared_.find(raw.name);
    const uint64_t zero = cleared == cleared_.end() ? 0 : cleared->second;
    // A driver's own counters start again when its port does.
    record.add(raw.name, raw.number < zero ? raw.number : raw.number - zero);
  }
  return record;
}

void Node::clear_counters() {
  for (const Field& raw : raw_counters().fields) cleared_[raw.name] = raw.number;
  last_shown.reset();
}

std::shared_ptr<Object> Node::find(const std::string& name, std::string_view kind) const {
  const auto found = std::ranges::find(objects_, name, &Object::name);
  if (found == objects_.end()) {
    refuse(ENOENT, "there is no ", kind.empty() ? "object" : kind, " ", quote(name),
           suggestion(name, names(kind)));
  }
  if (!kind.empty() && (*found)->kind() != kind) {
    refuse(EINVAL, quote(name), " is of the kind ", (*found)->kind(), ", not ", kind);
  }
  return *found;
}

std::shared_ptr<Region> Node::region(const std::string& name) const {
  if (!name.empty()) return get<Region>(name);
  const Words all = names(Region::kKind);
  return all.empty() ? nullptr : get<Region>(all.back());
}

Words Node::names(std::string_view kind) const {
  Words found;
  for (const auto& object : objects_) {
    if (kind.empty() || object->kind() == kind) found.push_back(object->name);
  }
  return found;
}

std::string Node::new_name(const std::string& name) const {
  constexpr std::array<std::string_view, 6> kReserved{"tester", "peer",  "completion",
                                                      "frame",  "event", "cm"};
  if (std::ranges::count(objects_, name, &Object::name) + std::ranges::count(kReserved, name) !=
      0) {
    refuse(EEXIST, "the name ", quote(name), " is taken");
  }
  return name;
}

void Node::destroy(const std::string& name, std::string_view kind) {
  const std::shared_ptr<Object> object = find(name, kind);
  if (object.use_count() > 2) {
    refuse(EBUSY, kind, " ", quote(name), " is in use: destroy what was created with it first");
  }
  object->close();
  std::erase(objects_, object);
}

void Node::forget_qp(uint32_t number) {
  if (frame_hook_) frame_hook_->edit([number](FaultRules& rules) { rules.disconnect(number); });
}

void Node::note_event(Record event) {
  if (events_.size() == kMostEvents) events_.pop_front();
  events_.push_back(std::move(event));
}

bool Node::step() {
  bool moved = take_event();
  if (connector_) moved |= connector_->step();
  if (!is_uroce()) return moved;
  moved |= uroce_poll(context_) > 0;
  return frame_hook_->release(Clock::now()) || moved;
}

bool Node::take_event() {
  ibv_async_event event{};
  if (!is_readable(context_->async_fd) || verbs.get_async_event(context_, &event) != 0)
    return false;
  const Record record = event_record(event.event_type, subject_of(event));
  verbs.ack_async_event(&event);
  note_event(record);
  return true;
}

}  // namespace uroce::testpmd::prompt
