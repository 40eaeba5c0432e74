// An event that the program has fetched and not yet acknowledged.
#pragma once

#include <uroce/cm.h>

#include <memory>

#include "lib/cm/endpoint.h"

namespace uroce::lib {

/// It shares ownership of its ids, so destroying an id need not wait for the acknowledgement.
class CmEvent : public rdma_cm_event {
 public:
  CmEvent(const cm::Event& cm_event, std::shared_ptr<CmEndpoint> endpoint,
          std::shared_ptr<CmEndpoint> listener);
  CmEvent(const CmEvent&) = delete;
  CmEvent& operator=(const CmEvent&) = delete;

 private:
  std::shared_ptr<CmEndpoint> endpoint_;
  std::shared_ptr<CmEndpoint> listener_;
  std::vector<uint8_t> private_data_;
};

}  // namespace uroce::lib
