#ifndef MUSTER_SERVER_WORKER_TRANSFERS_MAILBOX_H_
#define MUSTER_SERVER_WORKER_TRANSFERS_MAILBOX_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "core/ops/operand.h"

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
  // A tag, a source or kNone, and a position in an order.
  using Key = std::tuple<int64_t, int, int64_t>;

  // By order of arrival. Each is in `arrivals_` twice: under its source, and
  // under kNone.
  std::map<int64_t, Offer> offers_;
  std::set<Key> arrivals_;
  int64_t next_arrival_ = 0;
  std::set<Key> receives_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_TRANSFERS_MAILBOX_H_
