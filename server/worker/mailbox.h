#ifndef MUSTER_SERVER_WORKER_MAILBOX_H_
#define MUSTER_SERVER_WORKER_MAILBOX_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include "core/dispatch/operand.h"

namespace muster {

// A send as its destination knows it.
struct Offer {
  int source;
  // Its position among the source's transfers.
  int64_t number;
  // Its dtype and shape.
  Operand tensor;
  std::string call_site;
};

// Matches the offers to one rank with that rank's receives. Of those that could
// match, the earliest does.
class Mailbox {
 public:
  // Returns the offer that a receive takes, or keeps the receive. `source` may
  // be kNone.
  std::optional<Offer> Receive(int64_t tag, int source, int64_t number);
  // Returns the number of the receive that takes an offer, or keeps the offer.
  std::optional<int64_t> Deliver(int64_t tag, const Offer& offer);

 private:
  // By tag and order of arrival.
  using Key = std::pair<int64_t, int64_t>;

  std::map<Key, Offer> offers_;
  int64_t arrivals_ = 0;
  // The source of each.
  std::map<Key, int> receives_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_MAILBOX_H_
