// The one boundary of loss recovery and congestion control. The transport tells it of sends, ACKs
// and gaps, and asks it what may be sent. doc/recovery.md has the rules.
#pragma once

#include "roce/recovery/admission.h"
#include "roce/recovery/agreement.h"
#include "roce/recovery/ecn.h"
#include "roce/recovery/loss_detection.h"
#include "roce/recovery/port_sharing.h"
#include "roce/recovery/read_pacing.h"
#include "roce/recovery/reordering.h"

namespace uroce::roce::recovery {

/// The QP's path has been set. It now shares the window of that address.
void attach(Context& context, Qp& qp) noexcept;
/// The QP's first PSN has been set.
void on_first_psn(Context& context, Qp& qp);
/// The QP has entered ERR.
void on_error(Context& context, Qp& qp);
/// The QP is being reset or destroyed, or leaves its engine.
void detach(Context& context, Qp& qp);
/// The timer wheel has woken the QP.
void on_timer(Context& context, Qp& qp);

void send_controls(Context& context, Qp& qp);
/// Sends the QP's CNP, probe, share and agreement, if any is due and the batch has room.
inline void send_due_controls(Context& context, Qp& qp) {
  if (qp.recovery.controls_due != 0) [[unlikely]] {
    send_controls(context, qp);
  }
}

struct Status {
  /// "textbook", "standard" or "selective"; "none" unless the QP is reliable and connected.
  const char* mode = "none";
  /// How many packets may be in flight.
  uint32_t window = 0;
  /// Smoothed; 0 until measured.
  Duration round_trip{};
};
Status status_of(const Qp& qp);

}  // namespace uroce::roce::recovery
