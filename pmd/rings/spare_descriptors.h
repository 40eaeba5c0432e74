// Meeting a peer takes a few descriptors for a moment. They are set aside beforehand, so that a
// process which could open the device still reaches new peers when it has used up all the others.
#pragma once

#include "pmd/rings/socket.h"

namespace uroce::rings {

class SpareDescriptors {
 public:
  /// While one lives, the spares are free to be opened.
  class Loan {
   public:
    explicit Loan(SpareDescriptors& lender) : lender_(lender) {
      if (lender_.loans_++ == 0) lender_.spares_ = Spares();
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (--lender_.loans_ == 0) lender_.refill();
    }

   private:
    SpareDescriptors& lender_;
  };

  /// The spares are duplicates of `any`, which must outlive this. Throws Error.
  explicit SpareDescriptors(const Descriptor& any) : any_(any) {
    refill();
    if (!spares_.back().is_open()) refuse_with_errno("cannot set descriptors aside for peers");
  }

 private:
  /// A call's socket, and its files.
  using Spares = std::array<Descriptor, 1 + Message::kMaxFiles>;

  void refill() noexcept {
    for (Descriptor& spare : spares_) spare = Descriptor(fcntl(any_.get(), F_DUPFD_CLOEXEC, 0));
  }

  const Descriptor& any_;
  Spares spares_;
  int loans_ = 0;
};

}  // namespace uroce::rings
