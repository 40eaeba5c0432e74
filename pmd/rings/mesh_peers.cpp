// How a mesh's rings come and go.
#include <sys/epoll.h>

#include "pmd/kernel/no_cancel.h"
#include "pmd/rings/mesh.h"

namespace uroce::rings {

TxRing* Mesh::connect(Slot slot) noexcept {
  const std::optional<Identity> reader = membership_.registry.identify(slot);
  if (!reader) return nullptr;
  const NoCancel no_cancel;
  reporting_failure([&] {
    const SpareDescriptors::Loan loan(spares_);
    add_peer(*reader);
    auto ring = std::make_unique<TxRing>(*reader, ring_lines_, counters_);
    if (deliver(*ring) == Socket::Result::closed) return;
    tx_rings_[value_of(slot)] = std::move(ring);
    if (*reader == membership_.registry.self()) next_control_poll_ = {};
  });
  return tx_rings_[value_of(slot)].get();
}

Socket::Result Mesh::deliver(TxRing& ring) {
  const SpareDescriptors::Loan loan(spares_);
  const auto [slot, token] = membership_.registry.self();
  Socket socket;
  const Socket::Result result =
      membership_.call(ring.reader(), {.slot = slot, .token = token},
                       std::array{ring.undelivered_file.get(), record_.get()}, socket);
  if (result == Socket::Result::done) ring.undelivered_file = Descriptor();
  return result;
}

std::optional<Note> Mesh::ask(Slot slot, const Note& question, Duration timeout) {
  const std::optional<Identity> member = membership_.registry.identify(slot);
  const Greeting greeting{.kind = Greeting::Kind::question, .question = question};
  const NoCancel no_cancel;
  const SpareDescriptors::Loan loan(spares_);
  Socket socket;
  Message reply;
  if (!member || membership_.call(*member, greeting, {}, socket) != Socket::Result::done ||
      socket.receive(reply, timeout) != Socket::Result::done || reply.size != sizeof(Note)) {
    return {};
  }
  return load<Note>(reply.data.data());
}

void Mesh::take_calls() {
  // Any user can call and stay silent. A member that is hung up on calls again.
  constexpr size_t kMostSilentCallers = 8;
  const SpareDescriptors::Loan loan(spares_);
  callers_.reserve(kMostSilentCallers + 1);
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    caller = take_call(*caller) ? callers_.erase(caller) : std::next(caller);
  }
  for (size_t count = 0; count < kSlotCount; ++count) {
    if (callers_.size() > kMostSilentCallers) {
      // Refuse its greeting from now on, so that none arrives between our last read and the close.
      shutdown(callers_.front().fd(), SHUT_RD);
      take_call(callers_.front());
      callers_.erase(callers_.begin());
    }
    Socket caller = membership_.listener.accept();
    if (!caller.is_open() && errno == EAGAIN) return;
    if (!caller.is_open()) refuse_with_errno("cannot accept a connection from another process");
    if (take_call(callers_.emplace_back(std::move(caller)))) {
      callers_.pop_back();
    } else {
      add_source(callers_.back().fd(), Source::call, EPOLLIN | EPOLLONESHOT);
    }
  }
  refuse(EAGAIN, "too many processes are connecting at once: the rest must wait");
}

bool Mesh::take_call(const Socket& caller) {
  Message message;
  const Socket::Result result = caller.peek_without_files(message);
  if (result != Socket::Result::done) return result == Socket::Result::closed;
  const auto greeting = load<Greeting>(message.data.data());
  const bool is_admitted = membership_.admits(caller, greeting);
  if (is_admitted && caller.peek(message) != Socket::Result::done) return false;
  if (message.lost_files) refuse(EMFILE, "cannot receive a ring: ", describe_errno(EMFILE));
  try {
    if (!is_admitted) {
      refuse(EACCES, "refused a process of user ", caller.peer().uid,
             ", which does not belong to this device");
    }
    check_version("a connecting process", greeting.version);
    if (message.size != sizeof greeting || greeting.kind > Greeting::Kind::join ||
        value_of(greeting.slot) >= kSlotCount) {
      refuse(EPROTO, "a connecting process sent a malformed greeting");
    }
    if (greeting.kind == Greeting::Kind::ring) {
      add_rx_ring({greeting.slot, greeting.token}, message);
    } else if (greeting.kind == Greeting::Kind::question) {
      const Note answer = observer_.answer(greeting.question);
      // Closing with the greeting unread would reset the caller before it reads the answer.
      caller.discard();
      caller.send(answer);
    } else {
      caller.discard();
      membership_.share_files(caller, greeting);
    }
  } catch (const Error& error) {
    if (error.code() == ENOMEM) throw;
    report_failure(error);
  }
  return true;
}

void Mesh::add_rx_ring(Identity writer, const Message& message) {
  RxRing ring{RingMemory(message.files[0]), writer,
              SharedMemory(message.files[1], SharedMemory::Mapping::on_demand)};
  // Our answers must not go into a ring to an earlier owner of the slot.
  for (size_t index = peers_.size(); index-- > 0;) {
    if (peers_[index].slot == writer.slot && peers_[index] != writer) probe(index);
  }
  add_peer(writer);
  readers_.reserve(std::bit_ceil(readers_.size() + 1));
  rx_rings_.reserve(readers_.capacity());
  // A process has only one ring to us.
  for (RxRing& earlier : rx_rings_) earlier.is_writer_gone |= earlier.writer == writer;
  remove_drained_rx_rings();
  readers_.emplace_back(ring.memory.frames());
  rx_rings_.push_back(std::move(ring));
  reporting_failure([&] { observer_.met(writer.slot); });
}

void Mesh::add_peer(Identity peer) {
  if (std::ranges::count(peers_, peer) == 0) peers_.push_back(peer);
  end_rest();
}

void Mesh::probe_peers() {
  // A probe walks the kernel's list of the registry's locks, so a large job takes several rounds.
  constexpr size_t kMostLiveProbes = 64;
  for (size_t live = 0; live < std::min(kMostLiveProbes, peers_.size());) {
    if (next_to_probe_ >= peers_.size()) next_to_probe_ = 0;
    if (!probe(next_to_probe_)) continue;
    ++live;
    TxRing* ring = tx_rings_[value_of(peers_[next_to_probe_++].slot)].get();
    if (ring != nullptr && ring->undelivered_file.is_open()) {
      reporting_failure([&] { deliver(*ring); });
    }
  }
}

bool Mesh::probe(size_t peer_index) {
  const Identity peer = peers_[peer_index];
  if (membership_.registry.is_alive(peer)) return true;
  peers_.erase(peers_.begin() + static_cast<ptrdiff_t>(peer_index));
  end_rest();
  for (RxRing& ring : rx_rings_) ring.is_writer_gone |= ring.writer == peer;
  std::unique_ptr<TxRing>& ring = tx_rings_[value_of(peer.slot)];
  if (ring && ring->reader() == peer) {
    std::erase(full_, ring.get());
    std::erase(with_waiting_notes_, ring.get());
    ring.reset();
    reporting_failure([&] { observer_.closed(peer.slot); });
  }
  return false;
}

void Mesh::remove_drained_rx_rings() {
  for (size_t index = rx_rings_.size(); index-- > 0;) {
    RxRing& ring = rx_rings_[index];
    if (!ring.is_writer_gone || readers_[index].has_frame() || ring.notes.has_frame()) continue;
    reporting_failure([&] { observer_.lost(ring.writer.slot, std::move(ring.record)); });
    readers_.erase(readers_.begin() + static_cast<ptrdiff_t>(index));
    rx_rings_.erase(rx_rings_.begin() + static_cast<ptrdiff_t>(index));
  }
}

}  // namespace uroce::rings
