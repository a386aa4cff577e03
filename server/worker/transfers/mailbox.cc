#include "server/worker/transfers/mailbox.h"

#include "core/ops/operator.h"

namespace muster {

std::optional<Offer> Mailbox::Receive(int64_t tag, int source, int64_t number) {
  const auto first = arrivals_.lower_bound({tag, source, 0});
  if (first == arrivals_.end() || std::get<0>(*first) != tag ||
      std::get<1>(*first) != source) {
    receives_.emplace(tag, source, number);
    return std::nullopt;
  }
  const int64_t arrival = std::get<2>(*first);
  Offer offer = std::move(offers_.extract(arrival).mapped());
  for (const int key : {offer.source, int{kNone}})
    arrivals_.erase({tag, key, arrival});
  return offer;
}

std::optional<int64_t> Mailbox::Deliver(int64_t tag, const Offer& offer) {
  auto earliest = receives_.end();
  for (const int source : {offer.source, int{kNone}}) {
    const auto first = receives_.lower_bound({tag, source, 0});
    if (first == receives_.end() || std::get<0>(*first) != tag ||
        std::get<1>(*first) != source)
      continue;
    if (earliest == receives_.end() ||
        std::get<2>(*first) < std::get<2>(*earliest))
      earliest = first;
  }
  if (earliest != receives_.end())
    return std::get<2>(receives_.extract(earliest).value());

  for (const int source : {offer.source, int{kNone}})
    arrivals_.emplace(tag, source, next_arrival_);
  offers_.emplace(next_arrival_++, offer);
  return std::nullopt;
}

}  // namespace muster
