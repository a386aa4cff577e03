#ifndef MUSTER_CORE_TRANSPORT_CONTROL_LINK_H_
#define MUSTER_CORE_TRANSPORT_CONTROL_LINK_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/base/records.h"
#include "core/io/event_loop.h"
#include "core/transport/stream.h"

namespace muster {

// A connection of the control lane: records both ways, served by the event
// loop. Callbacks come from the loop alone, never from within a call, and may
// call anything but the destructor.
class Link {
 public:
  struct Callbacks {
    // An error ends the link.
    std::function<absl::Status(const Record&)> on_record;
    // Comes once, after all records.
    std::function<void(const absl::Status&)> on_end;
  };

  // A `stream` that is an error ends the link with that error.
  Link(EventLoop& loop, absl::StatusOr<Stream> stream,
       absl::string_view greeting, Callbacks callbacks);

  void Send(uint32_t type, absl::string_view head, absl::string_view tail = {});

  // Sends what is queued, and drops what arrives, until the other side closes
  // too or two seconds pass. Closing at once could reset the connection, and
  // lose the last words. `on_end` replaces the callbacks.
  void Close(std::function<void()> on_end);

  // Whether the connection was ever established.
  bool was_up() const { return was_up_; }
  bool ended() const { return ended_; }

 private:
  void OnReady(uint32_t events);
  void Watch();
  void Flush();
  absl::Status Receive();
  void End(const absl::Status& error);

  absl::StatusOr<Stream> stream_;
  const Callbacks callbacks_;
  std::function<void()> on_closed_;
  RecordBuffer incoming_;
  RecordBuffer outgoing_;
  bool was_up_ = false;
  bool ended_ = false;
  // What `timer_` ends the link with.
  absl::Status error_;
  EventLoop::Timer timer_;
  EventLoop::Timer read_timer_;
  std::optional<EventLoop::Watch> watch_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_CONTROL_LINK_H_
