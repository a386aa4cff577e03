#include "server/worker/failures/peer_status_query.h"

#include "core/base/clock.h"

namespace muster {

constexpr absl::Duration kInquiryTime = absl::Seconds(1);

PeerStatusQuery::PeerStatusQuery(EventLoop& loop, Mesh& mesh,
                                 std::function<void(const PeerStatus&)> decide)
    : mesh_(mesh),
      decide_(std::move(decide)),
      timer_(loop, [this] { decide_(*findings_); }) {}

void PeerStatusQuery::Begin(PeerStatus findings,
                            const absl::flat_hash_set<int>& gone) {
  wire::v1::PeerMessage question;
  question.mutable_inquiry()->set_sequence_number(findings.sequence_number);
  for (int peer = 0; peer < mesh_.size(); ++peer) {
    if (peer == mesh_.self() || gone.contains(peer)) continue;
    findings.silent.insert(peer);
    mesh_.Send(peer, question);
  }
  findings_ = std::move(findings);
  timer_.FireBy(Now() + kInquiryTime);
  DecideIfAllAnswered();
}

void PeerStatusQuery::OnAnswer(int peer,
                               const wire::v1::PeerMessage::Answer& answer) {
  if (!begun() || findings_->silent.erase(peer) == 0) return;
  findings_->ranks.insert(findings_->ranks.end(), answer.ranks().begin(),
                          answer.ranks().end());
  DecideIfAllAnswered();
}

void PeerStatusQuery::OnLost(int peer, const absl::Status& error) {
  if (!begun() || findings_->silent.erase(peer) == 0) return;
  findings_->unreachable[peer] = error;
  DecideIfAllAnswered();
}

void PeerStatusQuery::DecideIfAllAnswered() {
  if (findings_->silent.empty()) decide_(*findings_);
}

}  // namespace muster
