#ifndef MUSTER_CORE_PROTOCOL_REQUESTS_H_
#define MUSTER_CORE_PROTOCOL_REQUESTS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"

// Helpers for the fields that have the same meaning in every request.
namespace muster {

inline constexpr absl::Duration kDefaultWait = absl::Minutes(5);
// The groups of Store::Meet and Store::Attend have names with this prefix,
// which keeps them apart from the groups that run collectives.
inline constexpr char kMeetingPrefix[] = "meeting ";
inline constexpr int kMaxPageSize = 1000;
inline constexpr size_t kMaxIdBytes = 64;

// How long a request wants to wait.
template <typename Request>
absl::StatusOr<absl::Duration> TimeoutOf(const Request& request) {
  const absl::Duration timeout =
      request.has_timeout() ? FromProto(request.timeout()) : kDefaultWait;
  if (timeout != absl::ZeroDuration())
    MUSTER_RETURN_IF_ERROR(CheckTimeout(timeout));
  return timeout;
}

template <typename Request>
absl::StatusOr<int> PageSizeOf(const Request& request) {
  if (request.page_size() < 0) return Invalid("page_size is negative");
  return request.page_size() == 0 ? kMaxPageSize
                                  : std::min(request.page_size(), kMaxPageSize);
}

// A page token holds the name that the next page starts with.
inline std::string PageToken(const std::string& next) { return ">" + next; }

template <typename Request>
absl::StatusOr<std::string> PageStartOf(const Request& request) {
  if (request.page_token().empty()) return "";
  if (request.page_token()[0] != '>')
    return Invalid("page_token is not from an earlier reply");
  return request.page_token().substr(1);
}

inline absl::Status CheckId(const char* field, const std::string& id) {
  return id.size() <= kMaxIdBytes
             ? absl::OkStatus()
             : Invalid(field, " has ", id.size(), " bytes; the limit is ",
                       kMaxIdBytes);
}

}  // namespace muster

#endif  // MUSTER_CORE_PROTOCOL_REQUESTS_H_
