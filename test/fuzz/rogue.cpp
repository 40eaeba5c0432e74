#include "test/fuzz/rogue.h"

#include "pmd/rings/mesh.h"
#include "roce/resource/qp_table.h"
#include "test/support/check.h"

namespace uroce::fuzz {
namespace {

/// Of each kind, so that no input runs out of descriptors.
constexpr size_t kMostKept = 8;

void keep(auto& kept, auto item) {
  kept.push_back(std::move(item));
  if (kept.size() > kMostKept) kept.pop_front();
}

Descriptor file_with(Bytes content) {
  Descriptor file = rings::SharedMemory::create("rogue", content.size());
  if (!content.empty()) CHECK_EQ(write(file.get(), content.data(), content.size()), content.size());
  return file;
}

}  // namespace

Rogue::Rogue(const shared::Place& place, QpNumber qp, const IpAddress& group)
    : membership_(rings::Membership::join([&] { return shared::locate(place); })) {
  constexpr auto kQps = shared::Claims::Numbers::qp;
  const uint32_t position = claims_.permutation(kQps).inverse(value_of(qp));
  membership_.registry.claim(
      shared::Claims::name_of(kQps, position / roce::NumberPool::block_size(roce::QpTable::kBits)));
  membership_.registry.enlist(shared::name_of_group(group));
}

void Rogue::greet(Input& input, rings::Slot to, Bytes record) {
  const Descriptor ring = rings::RingMemory::create(FrameRing::kFewestLines * 4);
  const Descriptor record_file = file_with(record);
  const rings::Identity callee = registry().identify(to).value();
  rings::Socket socket = rings::Socket::connect(rings::SocketName::of_listener(callee.token));
  CHECK(socket.is_open());

  // It may pose as anybody, even the one it calls. With a wrong token it passes for dead.
  const rings::Identity daemon =
      registry().identify(registry().owner(shared::kDaemon).value()).value();
  const rings::Identity claimed =
      input.one_in(4) ? input.pick({daemon, callee}) : registry().self();
  const rings::Greeting greeting{
      .version = input.around(rings::kVersion),
      .kind = rings::Greeting::Kind{input.around<uint16_t>(0)},
      .slot = rings::Slot{input.around(static_cast<uint16_t>(claimed.slot))},
      .token = input.one_in(4) ? rings::Token{} : claimed.token};
  const Bytes whole = rings::bytes_of(greeting);
  std::vector<uint8_t> message(whole.begin(), whole.end());
  std::vector<int> files{ring.get(), record_file.get()};
  Descriptor odd_ring;
  const uint32_t flaw = input.below(16);
  if (flaw == 1) message.resize(input.below(100));
  if (flaw == 2 || flaw == 3) input.spoil(message);
  if (flaw == 3 || flaw == 4) files.resize(flaw - 3);
  if (flaw == 5) files[0] = (odd_ring = rings::RingMemory::create(input.below(1024))).get();
  if (flaw == 6) std::swap(files[0], files[1]);
  if (flaw == 7) files[input.below(2)] = membership_.listener.fd();
  if (flaw != 8) socket.send(message, files);

  keep(rings_, rings::RingMemory(ring));
  if (input.one_in(4)) keep(others_, std::move(socket));
  callees_.insert_or_assign(to, Callee{rings::RingMemory(ring)});
}

Rogue::Callee& Rogue::callee(rings::Slot slot) {
  if (Input nothing({}); !callees_.contains(slot)) greet(nothing, slot);
  return callees_.at(slot);
}

void Rogue::tell(rings::Slot to, Bytes message) {
  FrameWriter& notes = callee(to).notes;
  if (!message.empty() && notes.has_room(message.size())) notes.write(message);
}

void Rogue::write(rings::Slot to, Bytes frame, uint16_t stripped_vlan) {
  FrameWriter& ring = callee(to).frames;
  if (frame.empty() || !ring.has_room()) return;
  ring.write(frame.first(std::min(frame.size(), wire::kMaxFrameSize)), stripped_vlan);
}

void Rogue::take_calls(Input& input) {
  for (rings::Socket caller; (caller = membership_.listener.accept()).is_open();) {
    rings::Message greeting;
    CHECK(caller.receive(greeting) == rings::Socket::Result::done);
    keep(rings_, rings::RingMemory(greeting.files[0]));
    if (input.one_in(4)) caller.send(input.take(input.below(64)));
    if (!input.one_in(4)) keep(others_, std::move(caller));
  }
}

void Rogue::scribble(Input& input) {
  if (rings_.empty()) return;
  const rings::RingMemory& memory = input.pick(rings_);
  const FrameRing ring = input.one_in(4) ? memory.notes() : memory.frames();
  const uint32_t position = ring.head().released + input.pick({0, 0, 1, 2, 5});
  FrameRing::Cell& cell = ring.cell(position);
  switch (input.below(4)) {
    case 0:
      ring.head().released = input.around(position);
      memory.header().reader_sleeps = input.number();
      return;
    case 1:
      return input.spoil(cell.frame);
    default:
      cell.stamp = uint64_t{position + 1} << 32 | input.number<uint32_t>();
  }
}

void Rogue::spoil_status(Input& input) const {
  std::array<uint8_t, 80> start{};
  const Descriptor& file = membership_.files->registry;
  CHECK_EQ(pread(file.get(), start.data(), start.size(), 0), start.size());
  input.spoil(start, input.flag() ? 24 : start.size());
  CHECK_EQ(pwrite(file.get(), start.data(), start.size(), 0), start.size());
}

}  // namespace uroce::fuzz
