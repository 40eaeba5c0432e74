// Orders on the device and its memory.
#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "test/interop/peer/peer.h"

namespace uroce::interop {

std::string to_hex(std::span<const uint8_t> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  for (const uint8_t byte : bytes) digits += {kDigits[byte >> 4], kDigits[byte & 15]};
  return digits;
}

std::vector<uint8_t> from_hex(const std::string& digits) {
  std::vector<uint8_t> bytes;
  for (size_t at = 0; at < digits.size(); at += 2)
    bytes.push_back(std::stoi(digits.substr(at, 2), nullptr, 16));
  return bytes;
}

void Peer::open(Order& order) {
  context_ = must(stack::open_device(order), "opening the device");
  channel_ = must(stack::open_cm_channel(context_), "opening a CM channel");
  must(fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "fcntl");
  pd_.reset(must(VERB(alloc_pd)(context_), "alloc_pd"));
  memory_.resize(order.number("length"));
  const int access = order.number<int>("access");
  whole_.reset(must(VERB(reg_mr)(pd_.get(), memory_.data(), memory_.size(), access), "reg_mr"));
  order.answer("base", reinterpret_cast<uintptr_t>(memory_.data()));
  order.answer("rkey", whole_->rkey);
}

void Peer::region(Order& order) {
  const auto bytes = range(order);
  const int access = order.number<int>("access");
  part_.reset(must(VERB(reg_mr)(pd_.get(), bytes.data(), bytes.size(), access), "reg_mr"));
  order.answer("rkey", part_->rkey);
}

void Peer::fill(Order& order) {
  std::mt19937_64 random(order.number("seed"));
  for (auto rest = range(order); !rest.empty();) {
    const uint64_t word = random();
    const size_t size = std::min(sizeof word, rest.size());
    std::memcpy(rest.data(), &word, size);
    rest = rest.subspan(size);
  }
}

void Peer::sum(Order& order) {
  const auto bytes = range(order);
  order.answer("crc", crc32_z(0, bytes.data(), bytes.size()));
}

void Peer::peek(Order& order) { order.answer("data", to_hex(range(order))); }

void Peer::poke(Order& order) {
  const auto data = from_hex(order.word("data"));
  const auto bytes = range(order);
  if (data.size() != bytes.size()) refuse(EINVAL, "the data is not of that length");
  std::ranges::copy(data, bytes.begin());
}

void Peer::counters(Order& order) { stack::answer_counters(context_, order); }

std::span<uint8_t> Peer::range(const Order& order) {
  const size_t offset = order.number("offset");
  const size_t length = order.number("length");
  if (offset + length > memory_.size()) refuse(EINVAL, "the range exceeds the memory");
  return std::span(memory_).subspan(offset, length);
}

ibv_sge Peer::buffer(const Order& order) {
  const auto bytes = range(order);
  return {.addr = reinterpret_cast<uintptr_t>(bytes.data()),
          .length = static_cast<uint32_t>(bytes.size()),
          .lkey = whole_->lkey};
}

}  // namespace uroce::interop
