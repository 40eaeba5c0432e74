#include "app/testpmd/prompt/node/node.h"

#include <fcntl.h>

#include <algorithm>

#include "app/testpmd/base/names.h"
#include "app/testpmd/base/polling.h"
#include "lib/device/event_element.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr size_t kMostEvents = 4096;

const Object* subject_of(const ibv_async_event& event) {
  struct UserContext {
    void* operator()(ibv_cq* cq) const { return cq->cq_context; }
    void* operator()(ibv_srq* srq) const { return srq->srq_context; }
    void* operator()(ibv_qp* qp) const { return qp->qp_context; }
  };
  return static_cast<const Object*>(lib::visit_element(event, UserContext{}));
}

}  // namespace

Record event_record(uint64_t type, const Object* object) {
  Record record;
  record.add_choice("event", type, kEventTypes);
  return object == nullptr ? record : record.add_text("on", object->name);
}

Node::Node(Side side, const Device& own_device) : device(own_device), side_(side) {
  if (device.is_uroce()) frame_hook_.emplace(device.context());
  make_non_blocking(device.context()->async_fd);
}

Node::~Node() { destroy_all(); }

// A QP may hold a window, and a window a region.
void Node::destroy_all() {
  for (const std::string_view kind : {QueuePair::kKind, Window::kKind}) {
    std::erase_if(objects_, [kind](const auto& object) { return object->kind == kind; });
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
    xrc_domain_ = {verbs.check(ibv_open_xrcd(device.context(), &attr), "open an XRC domain"),
                   ibv_close_xrcd};
  }
  return xrc_domain_.get();
}

Connector& Node::connector() { return connector_ ? *connector_ : connector_.emplace(*this); }

FrameHook& Node::frame_hook() {
  static_cast<void>(device.uroce());
  return *frame_hook_;
}

void Node::clear_counters() {
  cleared_ = device.counters();
  last_shown.reset();
}

std::shared_ptr<Object> Node::find(const std::string& name, std::string_view kind) const {
  const auto found = std::ranges::find(objects_, name, &Object::name);
  if (found == objects_.end()) {
    refuse(ENOENT, "there is no ", kind.empty() ? "object" : kind, " ", quote(name),
           suggestion(name, names(kind)));
  }
  if (!kind.empty() && (*found)->kind != kind) {
    refuse(EINVAL, quote(name), " is an object of type ", (*found)->kind, ", not ", kind);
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
    if (kind.empty() || object->kind == kind) found.push_back(object->name);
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
  if (!frame_hook_) return moved;
  moved |= uroce_poll(device.context()) > 0;
  return frame_hook_->release(Clock::now()) || moved;
}

bool Node::take_event() {
  ibv_async_event event{};
  if (!is_readable(device.context()->async_fd) ||
      verbs.get_async_event(device.context(), &event) != 0)
    return false;
  const Record record = event_record(event.event_type, subject_of(event));
  verbs.ack_async_event(&event);
  note_event(record);
  return true;
}

}  // namespace uroce::testpmd::prompt
