#include "core/dispatch/dispatcher.h"

#include <utility>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

Dispatcher::Registration::~Registration() {
  absl::MutexLock lock(&dispatcher_.mutex_);
  slot_.reset();
}

Dispatcher& Dispatcher::Global() {
  static auto* const dispatcher = new Dispatcher;
  return *dispatcher;
}

const Operator& Dispatcher::Define(Operator op) {
  absl::MutexLock lock(&mutex_);
  Entry& entry = entries_[op.name];
  if (!entry.op.name.empty())
    Die(Invalid("operator ", op.name, " is defined twice"));
  if (op.tensors.size() > 2)
    Die(Invalid("operator ", op.name, " has more than two lists of tensors"));
  entry.op = std::move(op);
  return entry.op;
}

Dispatcher::Registration Dispatcher::Register(absl::string_view op_name,
                                              DispatchKey key, Kernel kernel,
                                              absl::string_view debug) {
  absl::MutexLock lock(&mutex_);
  Entry& entry = entries_[op_name];
  return Fill(
      entry.kernels, key,
      {&entry.op, std::move(kernel),
       absl::StrCat(op_name, "'s ", NameOf(key), " kernel (", debug, ")")});
}

Dispatcher::Registration Dispatcher::RegisterFallback(DispatchKey key,
                                                      Kernel kernel,
                                                      absl::string_view debug) {
  absl::MutexLock lock(&mutex_);
  return Fill(fallbacks_, key,
              {nullptr, std::move(kernel),
               absl::StrCat("the ", NameOf(key), " fallback (", debug, ")")});
}

Dispatcher::Registration Dispatcher::Fill(Kernels& kernels, DispatchKey key,
                                          SafeKernelFunction function) {
  std::optional<SafeKernelFunction>& slot = kernels[static_cast<int>(key)];
  if (slot.has_value())
    Die(Invalid(function.debug(), " would replace ", slot->debug()));
  slot = std::move(function);
  return {*this, slot};
}

absl::StatusOr<const Operator*> Dispatcher::Find(absl::string_view name) const {
  {
    absl::ReaderMutexLock lock(&mutex_);
    const auto entry = entries_.find(name);
    if (entry != entries_.end() && !entry->second.op.name.empty())
      return &entry->second.op;
  }
  return Invalid(
      "operator ", Quoted(name), " is unknown; the operators are ",
      absl::StrJoin(List(), ", ", [](std::string* out, const Operator* op) {
        out->append(op->name);
      }));
}

std::vector<const Operator*> Dispatcher::List() const {
  std::vector<const Operator*> all;
  absl::ReaderMutexLock lock(&mutex_);
  for (const auto& [name, entry] : entries_) {
    if (!entry.op.name.empty()) all.push_back(&entry.op);
  }
  std::sort(all.begin(), all.end(), [](const Operator* a, const Operator* b) {
    return a->name < b->name;
  });
  return all;
}

absl::StatusOr<SafeKernelFunction> Dispatcher::Choose(const Operator& op,
                                                      KeySet keys) const {
  const int key = static_cast<int>(keys.highest());
  absl::ReaderMutexLock lock(&mutex_);
  const auto entry = entries_.find(op.name);
  if (entry != entries_.end() && entry->second.kernels[key].has_value())
    return *entry->second.kernels[key];
  if (fallbacks_[key].has_value()) return *fallbacks_[key];
  return absl::UnimplementedError(
      absl::StrCat(op.name, " has no ", NameOf(keys.highest()), " kernel"));
}

absl::Status Dispatcher::CallBoxed(const Operator& op, KeySet keys,
                                   Stack& stack) const {
  MUSTER_ASSIGN_OR_RETURN(const SafeKernelFunction kernel, Choose(op, keys));
  return kernel.CallBoxed(op, keys, stack);
}

}  // namespace muster
