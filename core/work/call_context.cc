#include "muster/call_context.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {
namespace {

thread_local const CallContext* current = nullptr;

}  // namespace

const CallContext& CallContext::Current() {
  static const CallContext* const empty = new CallContext;
  return current != nullptr ? *current : *empty;
}

CallContext CallContext::WithLabel(absl::string_view key,
                                   absl::string_view value) const {
  CallContext copy = *this;
  std::erase_if(copy.labels,
                [&](const auto& label) { return label.first == key; });
  copy.labels.emplace_back(key, value);
  return copy;
}

CallContext CallContext::At(CallSite site) const {
  CallContext copy = *this;
  if (!std::exchange(copy.pinned, false)) {
    copy.file = site.file;
    copy.line = site.line;
  }
  return copy;
}

std::string CallContext::call_site() const {
  return absl::StrCat(Printable(file),
                      file.empty() || line == 0 ? "" : absl::StrCat(":", line));
}

absl::Status CallContext::Check() const {
  size_t bytes = file.size();
  for (const auto& [key, value] : labels) bytes += key.size() + value.size();
  if (labels.size() > kMaxLabels || bytes > kMaxBytes) {
    return Invalid("the call context has ", labels.size(), " labels and ",
                   bytes, " bytes; the limits are ", kMaxLabels, " and ",
                   kMaxBytes);
  }
  if (!trace_id.empty() &&
      (trace_id.size() != 32 ||
       trace_id.find_first_not_of("0123456789abcdef") != std::string::npos ||
       trace_id.find_first_not_of('0') == std::string::npos)) {
    return Invalid(
        "trace_id ", Quoted(trace_id),
        " must be 32 lowercase hexadecimal digits, and must not be all zeros");
  }
  return absl::OkStatus();
}

ScopedCallContext::ScopedCallContext(CallContext context)
    : owned_(std::move(context)), previous_(std::exchange(current, &owned_)) {}

ScopedCallContext::ScopedCallContext(const CallContext* context)
    : previous_(std::exchange(current, context)) {}

ScopedCallContext::~ScopedCallContext() { current = previous_; }

}  // namespace muster
