// An event in the program's hands.
#pragma once

#include <uroce/cm.h>

#include <memory>

#include "lib/cm/endpoint.h"

namespace uroce::lib {

/// It keeps what it points to alive, so that destroying an id need not wait for an acknowledgement.
class CmEvent : public rdma_cm_event {
 public:
  CmEvent(const cm::Event& happened, std::shared_ptr<CmEndpoint> endpoint,
          std::shared_ptr<CmEndpoint> listener);
  CmEvent(const CmEvent&) = delete;
  CmEvent& operator=(const CmEvent&) = delete;

 private:
  std::shared_ptr<CmEndpoint> endpoint_;
  std::shared_ptr<CmEndpoint> listener_;
  std::vector<uint8_t> private_data_;
};

}  // namespace uroce::lib
