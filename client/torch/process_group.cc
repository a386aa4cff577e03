#include "client/torch/process_group.h"

#include <utility>

namespace muster::adapter {
namespace {

using BackendType = c10d::ProcessGroup::BackendType;

// A process group holds one backend of each type, and none has this one.
constexpr BackendType kSpareType = BackendType::UNDEFINED;

// ProcessGroup::setBackend() cannot replace a backend.
struct BackendTables : c10d::ProcessGroup {
  static constexpr auto kTypeOfDevice =
      &BackendTables::deviceTypeToBackendType_;
  static constexpr auto kByDevice = &BackendTables::deviceTypeToBackend_;
  static constexpr auto kByType = &BackendTables::backendTypeToBackend_;
};

}  // namespace

Backend* MusterBackendOf(c10d::ProcessGroup& group) {
  const auto& backends = group.*BackendTables::kByDevice;
  const auto cpu = backends.find(c10::kCPU);
  return cpu == backends.end() ? nullptr
                               : dynamic_cast<Backend*>(cpu->second.get());
}

void ReplaceGloo(c10d::ProcessGroup& group,
                 const c10::intrusive_ptr<c10d::Backend>& backend) {
  backend->setGroupUid(group.getGroupName());
  backend->setGroupDesc(group.getGroupDesc());
  backend->setBoundDeviceId(group.getBoundDeviceId());
  auto& types = group.*BackendTables::kTypeOfDevice;
  const BackendType gloo = types.at(c10::kCPU);
  Attach(group,
         std::exchange((group.*BackendTables::kByType).at(gloo), backend));
  (group.*BackendTables::kByDevice)[c10::kCPU] = backend;
  for (auto& [device, type] : types) {
    if (device != c10::kCPU && type == gloo) type = kSpareType;
  }
}

void Attach(c10d::ProcessGroup& group,
            const c10::intrusive_ptr<c10d::Backend>& backend) {
  (group.*BackendTables::kByType)[kSpareType] = backend;
}

}  // namespace muster::adapter
