#include "core/coordination/durable_state.h"

#include <string>
#include <utility>

namespace muster {

absl::Status DurableState::Load(absl::string_view key, absl::string_view value,
                                absl::Time now) {
  const auto damaged = [&] {
    return absl::DataLossError(
        absl::StrCat("the stored row ", Quoted(key), " is damaged"));
  };
  const auto parse = [&](google::protobuf::Message& message) {
    return message.ParseFromArray(value.data(), static_cast<int>(value.size()));
  };
  const size_t separator = key.find('\0', 1);
  if (separator == absl::string_view::npos) return damaged();
  switch (const auto kind = static_cast<RowKind>(key[0])) {
    case RowKind::kRevision:
    case RowKind::kValue:
    case RowKind::kQueueItem:
      if (!keys.Load(kind, std::string(key.substr(1, separator - 1)),
                     std::string(key.substr(separator + 1)), value))
        break;
      return absl::OkStatus();
    case RowKind::kGroup: {
      wire::v1::StoredGroup group;
      if (!parse(group)) break;
      rendezvous.Load(std::move(group), now);
      return absl::OkStatus();
    }
    case RowKind::kReply: {
      wire::v1::StoredReply reply;
      if (!parse(reply)) break;
      replies.Load(std::string(key), std::move(reply));
      return absl::OkStatus();
    }
  }
  return damaged();
}

}  // namespace muster
