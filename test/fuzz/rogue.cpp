#include "test/fuzz/rogue.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "pmd/rings/mesh.h"
#include "roce/resource/id_table.h"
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
  Descriptor file(memfd_create("rogue", MFD_CLOEXEC));
  if (!content.empty()) CHECK_EQ(write(file.get(), content.data(), content.size()), content.size());
  return file;
}

}  // namespace

Rogue::Rogue(const rings::Folder& folder, QpNumber qp, const IpAddress& group)
    : folder_(folder), registry_(folder), listener_(rings::Socket::listen(folder, registry_)) {
  registry_.claim(shared::name_of_qp_block(value_of(qp) / roce::IdPool::kBlockSize));
  registry_.enlist(shared::name_of_group(group));
}

void Rogue::greet(Input& input, rings::Slot to, Bytes record) {
  const Descriptor ring = rings::RingMemory::create(rings::RingMemory::kFewestLines * 4);
  const Descriptor record_file = file_with(record);
  rings::Socket socket = rings::Socket::connect(folder_, to);
  CHECK(socket.is_open());

  // It may pose as anybody, even the one it calls.
  const rings::Slot daemon = registry_.owner(shared::kDaemon).value();
  const rings::Slot claimed = input.one_in(4) ? input.pick({daemon, to}) : registry_.slot();
  const rings::Greeting greeting{input.around(rings::kVersion), input.around(value_of(claimed))};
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
  if (flaw == 7) files[input.below(2)] = listener_.fd();
  if (flaw != 8) socket.send(message, files);

  keep(rings_, rings::RingMemory(ring));
  // The earlier connection stays open, so the other end has two in one name.
  if (auto earlier = callees_.extract(to)) keep(others_, std::move(earlier.mapped().socket));
  callees_.emplace(to, Callee{std::move(socket), rings::RingWriter(ring)});
}

Rogue::Callee& Rogue::callee(rings::Slot slot) {
  if (Input nothing({}); !callees_.contains(slot)) greet(nothing, slot);
  return callees_.at(slot);
}

void Rogue::tell(rings::Slot to, Bytes message) { callee(to).socket.send(message); }

void Rogue::write(rings::Slot to, Bytes frame, uint16_t stripped_vlan) {
  rings::RingWriter& ring = callee(to).ring;
  if (frame.empty() || !ring.has_room()) return;
  ring.write(frame.first(std::min(frame.size(), wire::kMaxFrameSize)), stripped_vlan);
}

void Rogue::take_calls(Input& input) {
  for (rings::Socket caller; (caller = listener_.accept()).is_open();) {
    rings::Message greeting;
    CHECK(caller.receive(greeting) == rings::Socket::Result::done);
    keep(rings_, rings::RingMemory(greeting.files[0]));
    if (input.one_in(4)) caller.send(input.take(input.below(64)));
    if (!input.one_in(4)) keep(others_, std::move(caller));
  }
}

void Rogue::scribble(Input& input) {
  if (rings_.empty()) return;
  const rings::RingMemory& ring = input.pick(rings_);
  const uint32_t position = ring.head().taken + input.pick({0, 0, 1, 2, 5});
  rings::RingCell& cell = ring.cell(position);
  switch (input.below(4)) {
    case 0:
      ring.head().taken = input.around(position);
      ring.head().sleeps = input.number();
      return;
    case 1:
      return input.spoil(cell.frame);
    default:
      cell.stamp = uint64_t{position + 1} << 32 | input.number<uint32_t>();
  }
}

void Rogue::spoil_status(Input& input) const {
  std::array<uint8_t, 80> start{};
  const Descriptor file(open((folder_ / "status").c_str(), O_RDWR | O_CLOEXEC));
  CHECK_EQ(pread(file.get(), start.data(), start.size(), 0), start.size());
  input.spoil(start, input.flag() ? 24 : start.size());
  CHECK_EQ(pwrite(file.get(), start.data(), start.size(), 0), start.size());
}

}  // namespace uroce::fuzz
