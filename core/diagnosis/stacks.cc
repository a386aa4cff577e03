#include "core/diagnosis/stacks.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace muster {

namespace {

using Frame = v1::ProcessStack::Frame;
using Thread = v1::ProcessStack::Thread;

constexpr size_t kMaxStackBytes = 64 << 10;
// The limits of the short form.
constexpr size_t kMaxShownThreads = 4;
constexpr size_t kMaxShownFrames = 8;

std::string DescribeFrame(const Frame& frame) {
  return absl::StrCat(frame.file(), ":", frame.line(), " in ",
                      frame.function());
}

bool HasOwnFrames(const Thread& thread) {
  return !std::ranges::all_of(thread.frames(), &Frame::library);
}

void AddShortForm(const Thread& thread, std::vector<std::string>& lines) {
  const bool has_own = HasOwnFrames(thread);
  size_t count = 0;
  for (const Frame& frame : thread.frames()) {
    if (has_own && frame.library()) continue;
    if (count++ < kMaxShownFrames) lines.push_back("  " + DescribeFrame(frame));
  }
  if (count > kMaxShownFrames)
    lines.push_back(
        absl::StrCat("  and ", count - kMaxShownFrames, " outer calls"));
  if (!has_own || !thread.frames(0).library()) return;
  lines.push_back("  inside a library, at " + DescribeFrame(thread.frames(0)));
  // A frame of the standard library, such as select(), does not say who waits.
  const auto caller =
      std::ranges::find_if(thread.frames(), [](const Frame& frame) {
        return !frame.library() ||
               absl::StrContains(frame.file(), "-packages/");
      });
  if (caller != thread.frames().begin() && caller->library())
    lines.push_back("  on behalf of " + DescribeFrame(*caller));
}

}  // namespace

void StackMerger::Add(int rank, const v1::ProcessStack& stack) {
  std::string bytes = stack.SerializeAsString();
  if (!stack.threads().empty() && !ranks_.contains(bytes)) {
    if (bytes.size() > room_)
      return AddMissing(
          rank,
          "the ranks have too many different stacks; ask for this rank alone");
    room_ -= bytes.size();
  }
  ranks_[std::move(bytes)].push_back(rank);
}

void StackMerger::AddMissing(int rank, const std::string& because) {
  v1::ProcessStack stack;
  stack.set_missing_because(because);
  ranks_[stack.SerializeAsString()].push_back(rank);
}

google::protobuf::RepeatedPtrField<v1::RankStacks> StackMerger::Merged() const {
  google::protobuf::RepeatedPtrField<v1::RankStacks> merged;
  for (const auto& [bytes, ranks] : ranks_) {
    v1::RankStacks& entry = *merged.Add();
    entry.mutable_stack()->ParseFromString(bytes);
    entry.mutable_ranks()->Assign(ranks.begin(), ranks.end());
    std::sort(entry.mutable_ranks()->begin(), entry.mutable_ranks()->end());
  }
  std::sort(merged.pointer_begin(), merged.pointer_end(),
            [](const v1::RankStacks* a, const v1::RankStacks* b) {
              return std::pair(a->ranks_size(), a->ranks(0)) <
                     std::pair(b->ranks_size(), b->ranks(0));
            });
  return merged;
}

v1::ProcessStack CleanStack(const v1::ProcessStack& untrusted) {
  v1::ProcessStack stack;
  stack.set_missing_because(Printable(untrusted.missing_because(), 200));
  size_t bytes = 0;
  for (const Thread& thread : untrusted.threads()) {
    if (thread.frames().empty()) continue;
    Thread& copy = *stack.add_threads();
    for (const Frame& frame : thread.frames()) {
      Frame& clean = *copy.add_frames();
      clean.set_file(Printable(frame.file()));
      clean.set_line(frame.line());
      clean.set_function(Printable(frame.function(), 200));
      clean.set_library(frame.library());
      bytes += clean.ByteSizeLong() + 8;
      if (bytes > kMaxStackBytes) return stack;
    }
  }
  return stack;
}

std::vector<std::string> DescribeStacks(const v1::RankStacks& stacks,
                                        bool in_full) {
  const std::string who = FormatRanks(stacks.ranks());
  const auto& threads = stacks.stack().threads();
  if (threads.empty()) {
    const std::string& because = stacks.stack().missing_because();
    return {absl::StrCat(
        who, ": no stack, because ",
        because.empty() ? "it does not use Muster from Python" : because)};
  }
  std::vector<std::string> lines;
  size_t shown = 0;
  for (int i = 0; i < threads.size(); ++i) {
    // Libraries keep many idle threads, which would hide the program's own.
    if (!in_full && i > 0 && !HasOwnFrames(threads[i])) continue;
    if (++shown > kMaxShownThreads && !in_full) continue;
    lines.push_back(
        absl::StrCat(who, i == 0 ? ", main thread:" : ", another thread:"));
    if (!in_full) {
      AddShortForm(threads[i], lines);
      continue;
    }
    for (const Frame& frame : threads[i].frames())
      lines.push_back("  " + DescribeFrame(frame));
  }
  if (shown > kMaxShownThreads && !in_full)
    lines.push_back(absl::StrCat(who, ": ", shown - kMaxShownThreads,
                                 " more threads are not shown"));
  return lines;
}

}  // namespace muster
