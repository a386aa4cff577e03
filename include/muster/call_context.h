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

// The source location of a call. A function records its caller's location by
// giving its last parameter the default value CallSite::Current().
struct CallSite {
  static CallSite Current(const char* file = __builtin_FILE(),
                          int line = __builtin_LINE()) {
    return {file, line};
  }

  const char* file;
  int line;
};

// Identifies the callback that started a collective. It is for adapters to
// frameworks that run callbacks themselves, at different times on different
// ranks.
//
// If any rank has set `reordered`, the ids of all ranks must be equal, or the
// collective fails as a mismatch. Otherwise the ids are not compared.
struct CallOrigin {
  // 0 means that the program started the collective outside any callback.
  uint64_t id = 0;
  // Whether other ranks may have started the collectives in another order.
  bool reordered = false;
};

// Describes what a thread is doing, with labels, a trace id and a source
// location. A work captures the current context when it is submitted. That
// context is current while the work's kernel and callbacks run, and the ledger
// records it.
struct CallContext {
  static constexpr size_t kMaxLabels = 32;
  static constexpr size_t kMaxBytes = 4096;

  // Returns the current context of this thread.
  static const CallContext& Current();

  // Returns a copy with one label added or replaced.
  CallContext WithLabel(absl::string_view key, absl::string_view value) const;

  // Returns the context for a call at `site`. This is a copy with that
  // location, or with its own location if `pinned` is set.
  CallContext At(CallSite site) const;

  // Returns "file:line", or "" if the location is unknown.
  std::string call_site() const;

  // Fails if the context exceeds the limits above or has a malformed trace id.
  absl::Status Check() const;

  std::vector<std::pair<std::string, std::string>> labels;
  // A W3C trace id: 32 lowercase hexadecimal digits, not all zero. Optional.
  std::string trace_id;
  // The source location of a work's call.
  std::string file;
  int line = 0;
  // If true, works report this location instead of their own. This is for
  // libraries that submit works on behalf of their callers.
  bool pinned = false;
};

// Makes a context the current one of this thread until the end of the scope:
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
