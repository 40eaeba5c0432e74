// CQs, SRQs, regions and windows, and what can be done to any object.
#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint64_t kUsualDepth = 1024;
constexpr uint64_t kUsualRegionSize = 64 << 10;
constexpr uint64_t kLargestRegion = uint64_t{1} << 36;
constexpr uint64_t kUsualRights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

/// The second word of a command like "show cq".
std::string kind_in(const Call& call) { return split_words(call.command->name).back(); }

void keep(Session& session, std::shared_ptr<Object> object) {
  const Record record = object->record();
  session.show(record, text(object->kind, " ", object->name, ": ", record.as_line(), "\n"));
  session.here().add(std::move(object));
}

void create_cq(Session& session, const Call& call) {
  Node& node = session.here();
  keep(session, std::make_shared<CompletionQueue>(node, node.new_name(call.text("name")),
                                                  call.number("depth", kUsualDepth)));
}

void modify_cq(Session& session, const Call& call) {
  const Provider& verbs = session.here().verbs;
  const auto queue = session.here().get<CompletionQueue>(call.text("name"));
  if (!call.has("depth")) return;
  verbs.check(verbs.resize_cq(queue->cq.get(), call.number("depth")), "resize the CQ");
}

void create_srq(Session& session, const Call& call) {
  Node& node = session.here();
  const auto queue =
      std::make_shared<SharedQueue>(node, SharedQueue::kKind, node.new_name(call.text("name")));
  ibv_srq_init_attr_ex attr{.srq_context = static_cast<Object*>(queue.get()),
                            .attr = {static_cast<uint32_t>(call.number("depth", kUsualDepth)), 1},
                            .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                            .pd = node.device.pd()};
  if (call.has("xrc")) {
    queue->cq = node.get<CompletionQueue>(call.text("xrc"));
    attr.comp_mask |= IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
    attr.srq_type = IBV_SRQT_XRC;
    attr.xrcd = node.xrc_domain();
    attr.cq = queue->cq->cq.get();
  }
  const Provider& verbs = node.verbs;
  queue->srq = {verbs.check(verbs.create_srq(node.device.context(), &attr), "create an SRQ"),
                verbs.destroy_srq};
  keep(session, queue);
}

void modify_srq(Session& session, const Call& call) {
  const Provider& verbs = session.here().verbs;
  const auto queue = session.here().get<SharedQueue>(call.text("name"));
  ibv_srq_attr attr{.max_wr = static_cast<uint32_t>(call.number("depth")),
                    .srq_limit = static_cast<uint32_t>(call.number("limit"))};
  const int mask =
      (call.has("depth") ? IBV_SRQ_MAX_WR : 0) | (call.has("limit") ? IBV_SRQ_LIMIT : 0);
  verbs.check(verbs.modify_srq(queue->srq.get(), &attr, mask), "modify the SRQ");
}

void create_mr(Session& session, const Call& call) {
  Node& node = session.here();
  const Provider& verbs = node.verbs;
  const size_t size = call.number("size", kUsualRegionSize);
  if (size == 0) refuse(EINVAL, "size: a region needs at least one byte");
  const auto region = std::make_shared<Region>(node, node.new_name(call.text("name")), size);
  uint8_t* start = region->memory.bytes().data();
  region->address = call.number("address", reinterpret_cast<uintptr_t>(start));
  region->access = call.bits("access", kUsualRights);
  const auto access = static_cast<int>(region->access);
  ibv_mr* mr = nullptr;
  if (call.has("rkey")) {
    static_cast<void>(node.device.uroce());

    mr = uroce_reg_mr_keyed(node.device.pd(), start, size, region->address, access,
                            call.number("rkey"));
  } else {
    mr = verbs.reg_mr(node.device.pd(), start, size, region->address, access);
  }
  region->mr = {verbs.check(mr, "register the memory"), verbs.dereg_mr};
  keep(session, region);
}

void modify_mr(Session& session, const Call& call) {
  const Provider& verbs = session.here().verbs;
  const auto region = session.here().get<Region>(call.text("name"));
  const uint64_t access = call.bits("access", region->access);
  verbs.check(verbs.rereg_mr(region->mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                             static_cast<int>(access)),
              "re-register the memory");
  region->access = access;
}

void create_mw(Session& session, const Call& call) {
  Node& node = session.here();
  const auto window =
      std::make_shared<Window>(node, Window::kKind, node.new_name(call.text("name")));
  window->mw = {node.verbs.check(ibv_alloc_mw(node.device.pd(), IBV_MW_TYPE_2), "create a window"),
                ibv_dealloc_mw};
  window->rkey = window->mw->rkey;
  keep(session, window);
}

void show_object(Session& session, const Call& call) {
  const Node& node = session.here();
  const std::string name = call.text("name");
  const std::string kind = kind_in(call);
  const Words names = node.names(kind);
  const bool all = name.empty() || (name == "all" && std::ranges::count(names, name) == 0);
  for (const std::string& each : all ? names : Words{name}) {
    Record record = node.find(each, kind)->record();
    const std::string fields =
        kind == QueuePair::kKind ? "\n" + record.as_list() : ": " + record.as_line() + "\n";
    session.show(record.add_text("name", each), text(kind, " ", each, fields));
  }
}

void destroy_object(Session& session, const Call& call) {
  session.here().destroy(call.text("name"), kind_in(call));
}

}  // namespace

Commands object_commands() {
  const Parameter name = value("name", Kind::kName);
  const Parameter depth = number("depth", "Entries (1024)", INT32_MAX);
  const Parameter access = listed(choice("access", kAccessRights, "A list of rights"));
  Commands commands{
      Command("create cq", {name}, {depth}, "Create a completion queue", create_cq),
      Command("modify cq", {named("name", "CQ")}, {depth}, "Resize a CQ", modify_cq),
      Command("create srq", {name}, {depth, named("xrc", "CQ", "Make it an XRC SRQ, with this CQ")},
              "Create a shared receive queue", create_srq),
      Command("modify srq", {named("name", "SRQ")},
              {depth, number("limit", "Raise an event when fewer receives are left")},
              "Resize an SRQ, or arm its limit", modify_srq),
      Command("create mr", {name},
              {number("size", "Bytes (64k)", kLargestRegion), access,
               number("address", "The IOVA of its first byte", UINT64_MAX),
               number("rkey", "Use this key")},
              "Register zeroed memory, by default with all remote rights", create_mr),
      Command("modify mr", {named("name", "MR")}, {access}, "Change an MR's access rights",
              modify_mr),
      Command("create mw", {name}, {}, "Create a memory window of type 2", create_mw),
  };
  for (const std::string_view kind : {"CQ", "SRQ", "MR", "MW", "QP"}) {
    const Parameter object = named("name", kind);
    commands.push_back({"show " + lower_case(kind),
                        {omissible(object)},
                        {},
                        text("Show one ", kind, ", or all"),
                        show_object});
    commands.push_back(
        {"destroy " + lower_case(kind), {object}, {}, text("Destroy one ", kind), destroy_object});
  }
  return commands;
}

}  // namespace uroce::testpmd::prompt
