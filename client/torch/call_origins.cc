#include "client/torch/call_origins.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <atomic>

namespace muster::adapter {
namespace {

// The origin of the collectives that C++ callbacks start too late.
constexpr uint64_t kLateOrigin = 2;

// These are not reset in a forked child, which may still be in a callback.
std::atomic<int64_t> last_group_id = 0;
std::atomic<int64_t> last_callback_id = 0;
// How many callbacks this thread has added outside callbacks.
thread_local int64_t added_callbacks = 0;
// The ids of the callbacks that this thread is in, the innermost last.
thread_local std::vector<int64_t> running_callbacks;

uint64_t Mix(uint64_t hash, int64_t value) {
  return c10::twang_mix64(hash + static_cast<uint64_t>(value));
}

}  // namespace

bool CallOrigins::Precedes(const Path& a, const Path& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  return in_a != a.end() && in_b != b.end() && *in_a < *in_b;
}

CallOrigins::GroupHistory::GroupHistory()
    : id(++last_group_id),
      mark{0, std::this_thread::get_id(), added_callbacks} {}

CallOrigins::Callback* CallOrigins::Running() {
  if (running_callbacks.empty()) return nullptr;
  // A forked child does not know its parent's callbacks.
  const auto found = callbacks_.find(running_callbacks.back());
  return found == callbacks_.end() ? nullptr : &found->second;
}

int64_t CallOrigins::AddCallback(int64_t position) {
  const int64_t id = ++last_callback_id;
  Callback& added = callbacks_[id];
  if (Callback* outer = Running()) {
    added = {.path = outer->path,
             .position = position,
             .thread = outer->thread,
             .number = outer->number,
             .nesting = Mix(outer->nesting, ++outer->inner_callbacks),
             .marks = outer->marks};
    added.path.push_back(++outer->steps);
  } else {
    added = {.path = {position},
             .position = position,
             .thread = std::this_thread::get_id(),
             .number = ++added_callbacks};
  }
  return id;
}

void CallOrigins::EnterCallback(int64_t id) { running_callbacks.push_back(id); }

void CallOrigins::LeaveCallback() {
  callbacks_.erase(running_callbacks.back());
  running_callbacks.pop_back();
}

int64_t CallOrigins::RunningPosition() {
  const Callback* callback = Running();
  return callback == nullptr ? 0 : callback->position;
}

CallOrigins::Origin CallOrigins::AddCollective(GroupHistory& group,
                                               int64_t position,
                                               bool in_callback) {
  Callback* const callback = Running();
  if (callback == nullptr) {
    for (auto& [id, pending] : callbacks_)
      pending.marks.try_emplace(group.id, group.mark);
    group.mark = {group.mark.collectives + 1, std::this_thread::get_id(),
                  added_callbacks};
    const Path path = {position};
    return {path,
            in_callback && Precedes(path, group.latest) ? kLateOrigin : 0};
  }
  // The count of callbacks starts again after each collective, so a callback
  // that only some ranks add does not change the ids for long.
  const auto found = callback->marks.find(group.id);
  const Mark& mark =
      found == callback->marks.end() ? group.mark : found->second;
  const int64_t number =
      callback->number - (mark.thread == callback->thread ? mark.callbacks : 0);
  Origin origin = {callback->path,
                   Mix(Mix(callback->nesting, mark.collectives), number) | 1};
  origin.path.push_back(++callback->steps);
  return origin;
}

bool CallOrigins::StartCollective(GroupHistory& group, const Path& path) const {
  if (Precedes(path, group.latest)) return true;
  group.latest = path;
  return std::ranges::any_of(callbacks_, [&](const auto& pending) {
    return Precedes(pending.second.path, path);
  });
}

}  // namespace muster::adapter
