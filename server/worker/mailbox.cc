#include "server/worker/mailbox.h"

#include "core/dispatch/operator.h"

namespace muster {

std::optional<Offer> Mailbox::Receive(int64_t tag, int source, int64_t number) {
  for (auto entry = offers_.lower_bound({tag, 0});
       entry != offers_.end() && entry->first.first == tag; ++entry) {
    if (source == kNone || source == entry->second.source)
      return std::move(offers_.extract(entry).mapped());
  }
  receives_[{tag, number}] = source;
  return std::nullopt;
}

std::optional<int64_t> Mailbox::Deliver(int64_t tag, const Offer& offer) {
  for (auto entry = receives_.lower_bound({tag, 0});
       entry != receives_.end() && entry->first.first == tag; ++entry) {
    if (entry->second == kNone || entry->second == offer.source)
      return receives_.extract(entry).key().second;
  }
  offers_.emplace(Key(tag, arrivals_++), offer);
  return std::nullopt;
}

}  // namespace muster
