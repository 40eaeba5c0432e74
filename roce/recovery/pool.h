// Queues whose nodes come from one pool for an engine, so that an idle QP holds no memory.
#pragma once

#include <array>
#include <forward_list>
#include <new>
#include <utility>

namespace uroce::roce::recovery {

template <class T>
class Pool {
 public:
  struct Node : T {
    Node* next = nullptr;
    /// The first node of a queue points to its last, which keeps an empty queue to one pointer.
    Node* last = nullptr;
  };

  /// It starts with one chunk, which is enough for most engines for good.
  explicit Pool(size_t most_nodes) : chunks_left_(most_nodes / kChunkSize) { grow(); }

  /// Null if the pool has reached its limit, or there is no memory.
  Node* take() {
    if (free_ == nullptr && !grow()) [[unlikely]] {
      return nullptr;
    }
    return std::exchange(free_, free_->next);
  }
  void give_back(Node* node) { node->next = std::exchange(free_, node); }

 private:
  static constexpr size_t kChunkSize = 256;

  [[gnu::noinline]] bool grow() try {
    if (chunks_left_ == 0) return false;
    for (Node& node : chunks_.emplace_front()) give_back(&node);
    --chunks_left_;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  Node* free_ = nullptr;
  size_t chunks_left_;
  std::forward_list<std::array<Node, kChunkSize>> chunks_;
};

/// First in, first out. Its owner must clear() it, or the nodes stay taken until the pool goes.
template <class T>
class PooledQueue {
 public:
  using Node = typename Pool<T>::Node;

  [[nodiscard]] bool empty() const { return front_ == nullptr; }
  /// Null if the queue is empty.
  [[nodiscard]] Node* front() const { return front_; }
  /// The queue must not be empty.
  [[nodiscard]] Node* back() const { return front_->last; }

  /// False if the pool has no node.
  bool push(Pool<T>& pool, const T& value) {
    Node* node = pool.take();
    if (node == nullptr) return false;
    static_cast<T&>(*node) = value;
    link(node);
    return true;
  }
  void pop(Pool<T>& pool) { pool.give_back(unlink()); }
  void move_front_to(PooledQueue& other) { other.link(unlink()); }
  void clear(Pool<T>& pool) {
    while (!empty()) pop(pool);
  }

 private:
  void link(Node* node) {
    node->next = nullptr;
    (empty() ? front_ : back()->next) = node;
    front_->last = node;
  }
  Node* unlink() {
    Node* node = std::exchange(front_, front_->next);
    if (front_ != nullptr) front_->last = node->last;
    return node;
  }

  Node* front_ = nullptr;
};

}  // namespace uroce::roce::recovery
