#ifndef MUSTER_CALL_CONTEXT_H_
#define MUSTER_CALL_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace muster {

// Where a function was called: the default of its last parameter.
struct CallSite {
  static CallSite Current(const char* file = __builtin_FILE(),
                          int line = __builtin_LINE()) {
    return {file, line};
  }

  const char* file;
  int line;
};

// Tells which callback started a collective. It is for adapters to frameworks
// that run their own callbacks, at different times on different ranks.
//
// If any rank has set `reordered`, the ids of all ranks must be equal, or the
// collective fails as a mismatch. Otherwise the ids are not compared.
struct CallOrigin {
  // 0 stands for the program itself.
  uint64_t id = 0;
  // Whether other ranks may have started the collectives in another order.
  bool reordered = false;
};

// A thread's account of what it is doing. A work captures it when it is
// submitted. It is then in force while the work's kernel and its callbacks run,
// and the ledger keeps it.
struct CallContext {
  static constexpr size_t kMaxLabels = 32;
  static constexpr size_t kMaxBytes = 4096;

  // The context in force on this thread.
  static const CallContext& Current();

  // A copy with one label added or replaced.
  CallContext WithLabel(absl::string_view key, absl::string_view value) const;

  // The context of a call at `site`: a copy with that place, or the pinned one.
  CallContext At(CallSite site) const;

  // "file:line", or "" if unknown.
  std::string call_site() const;

  // Fails past the limits above, or for a malformed trace id.
  absl::Status Check() const;

  std::vector<std::pair<std::string, std::string>> labels;
  // A W3C trace id: 32 lowercase hexadecimal digits, not all zero. Optional.
  std::string trace_id;
  // The place of a work's call.
  std::string file;
  int line = 0;
  // Whether works take this place instead of their own: for a library that
  // submits on its caller's behalf.
  bool pinned = false;
};

// Puts a context in force on this thread until the end of the scope:
//
//   ScopedCallContext scope(CallContext::Current().WithLabel("epoch", "3"));
class ScopedCallContext {
 public:
  explicit ScopedCallContext(CallContext context);
  // Borrows `context`, which must outlive the scope.
  explicit ScopedCallContext(const CallContext* context);
  ScopedCallContext(const ScopedCallContext&) = delete;
  ScopedCallContext& operator=(const ScopedCallContext&) = delete;
  ~ScopedCallContext();

 private:
  const CallContext owned_;
  const CallContext* const previous_;
};

}  // namespace muster

#endif  // MUSTER_CALL_CONTEXT_H_
