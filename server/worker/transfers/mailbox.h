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

// Describes a send to its destination, which has not fetched the data yet.
struct Offer {
  int source;
  // The send's position among the source rank's transfers.
  int64_t number;
  // The dtype and shape of the tensor that is sent.
  Operand tensor;
  std::string call_site;
};

// Matches the sends that are offered to one rank with that rank's receives, by
// tag and source. If several could match, the earliest one is chosen.
class Mailbox {
 public:
  // Returns the offer that matches a new receive. If there is none, it stores
  // the receive for a later Deliver(). `source` may be kNone, to match any
  // rank.
  std::optional<Offer> Receive(int64_t tag, int source, int64_t number);
  // Returns the number of the receive that matches a new offer. If there is
  // none, it stores the offer for a later Receive().
  std::optional<int64_t> Deliver(int64_t tag, const Offer& offer);

 private:
  // A tag, a source or kNone, and a number that orders the entries: the arrival
  // number of an offer, or the number of a receive.
  using Key = std::tuple<int64_t, int, int64_t>;

  // The unmatched offers, by arrival number. Each one is in `arrivals_` twice:
  // under its source, and under kNone.
  std::map<int64_t, Offer> offers_;
  std::set<Key> arrivals_;
  int64_t next_arrival_ = 0;
  std::set<Key> receives_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_TRANSFERS_MAILBOX_H_
