// One rank of a Gloo job over its ibverbs transport, which checks every element of each sum.
// Usage: gloo-allreduce ring|halving-doubling RENDEZVOUS-FOLDER RANKS RANK
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace {

int element(int rank, int index) { return (rank * 1000003) + index; }

/// Waits until nothing is in flight to or from any peer. Gloo's algorithms, its barrier included,
/// return before their last send has completed, and destroying one at that point aborts.
void drain(gloo::Context& context) {
  const int slot = context.nextSlot();
  for (int peer = 0; peer < context.size; ++peer) {
    if (peer == context.rank) continue;
    int sent = 0;
    int received = 0;
    const auto out = context.getPair(peer)->createSendBuffer(slot, &sent, sizeof sent);
    const auto in = context.getPair(peer)->createRecvBuffer(slot, &received, sizeof received);
    out->send();
    out->waitSend();
    in->waitRecv();
  }
}

template <class Allreduce>
bool sums_are_right(const std::shared_ptr<gloo::Context>& context, int count) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = element(context->rank, i);
  Allreduce allreduce(context, {values.data()}, count);
  allreduce.run();
  drain(*context);
  for (int i = 0; i < count; ++i) {
    int sum = 0;
    for (int rank = 0; rank < context->size; ++rank) sum += element(rank, i);
    if (values[i] == sum) continue;
    std::fprintf(stderr, "element %d of %d is %d, not %d\n", i, count, values[i], sum);
    return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const auto check = words.at(1) == "ring" ? sums_are_right<gloo::AllreduceRing<int>>
                                           : sums_are_right<gloo::AllreduceHalvingDoubling<int>>;
  gloo::rendezvous::FileStore store(words.at(2));
  const auto context =
      std::make_shared<gloo::rendezvous::Context>(std::stoi(words.at(4)), std::stoi(words.at(3)));
  auto device = gloo::transport::ibverbs::CreateDevice({.name = "uroce0", .port = 1, .index = 1});
  context->connectFullMesh(store, device);
  for (const int count : {16, 1000, 1 << 16}) {
    if (!check(context, count)) return 1;
  }
  std::puts("every sum is right");
  // A return would destroy the context, whose pairs Gloo's thread may still be using: that thread
  // posts a new receive after it has reported the last one.
  std::exit(0);
}
