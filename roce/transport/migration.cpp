#include "roce/transport/migration.h"

#include "roce/recovery/recovery.h"
#include "roce/transport/completer.h"

namespace uroce::roce {

void migrate(Context& context, Qp& qp) {
  const AlternatePath& alternate = *qp.alternate();
  qp.set_path(alternate.vector, alternate.source);
  recovery::attach(context, qp);
  qp.attributes.pkey_index = alternate.pkey_index;
  qp.attributes.timeout = alternate.timeout;
  qp.attributes.migration = IBV_MIG_MIGRATED;
  qp.apply_attributes(context.resources().pkeys);
  qp.rare->alternate.reset();
  // It may be parked on the old path's neighbour.
  qp.turn_hook.unlink();
  context.scheduler().give_turn(qp);
  if (qp.is_reliable()) {
    // Answers on the old path will be refused, so do not wait for them.
    qp.requester.retries_spent = 0;
    Completer(context, qp).go_back(recovery::GoBack::afresh);
  }
  context.count(Counter::path_migrations);
  context.events().qp_event(qp, IBV_EVENT_PATH_MIG);
}

[[gnu::noinline]] bool follow_peer_migration(Context& context, Qp& qp, const wire::Packet& packet) {
  const bool on_primary = qp.path.is_reverse_of(packet);
  if (qp.attributes.migration == IBV_MIG_REARM && !packet.bth.migrated() && on_primary) {
    qp.attributes.migration = IBV_MIG_ARMED;
  }
  if (!packet.bth.migrated()) return true;

  const bool on_alternate = packet.source() == qp.alternate()->vector.destination &&
                            packet.destination() == qp.alternate()->source;
  // A peer that has loaded its alternate path may move before any packet of its has armed us.
  if (on_alternate && (qp.attributes.migration == IBV_MIG_ARMED || !on_primary)) {
    migrate(context, qp);
    return true;
  }
  if (qp.attributes.migration != IBV_MIG_ARMED) return true;
  context.events().qp_event(qp, IBV_EVENT_PATH_MIG_ERR);
  return false;
}

}  // namespace uroce::roce
