#include "client/torch/observer/call_description.h"

#include <ATen/core/Tensor.h>
#include <c10/util/hash.h>

#include <algorithm>
#include <charconv>
#include <string_view>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <vector>

namespace muster::adapter {

namespace {

struct KnownOperator {
  std::string_view name;
  int64_t op;
};

// An operator of torch is the first of these whose name is part of its own.
constexpr KnownOperator kKnownOperators[] = {
    {"reduce_scatter", MUSTER_WATCHED_REDUCE_SCATTER},
    {"allreduce", MUSTER_WATCHED_ALLREDUCE},
    {"allgather", MUSTER_WATCHED_ALLGATHER},
    {"alltoall", MUSTER_WATCHED_ALLTOALL},
    {"monitored_barrier", MUSTER_WATCHED_BARRIER},
    {"barrier", MUSTER_WATCHED_BARRIER},
    {"broadcast", MUSTER_WATCHED_BROADCAST},
    {"gather", MUSTER_WATCHED_GATHER},
    {"scatter", MUSTER_WATCHED_SCATTER},
    {"reduce", MUSTER_WATCHED_REDUCE},
    {"send", MUSTER_WATCHED_SEND},
    {"recv", MUSTER_WATCHED_RECV}};
// In the order of c10d::ReduceOp::RedOpType.
constexpr std::array kReduceOpNames = {
    "sum", "avg", "product", "min", "max", "band", "bor", "bxor", "premul_sum"};

// The tensors of one argument, which may be a list of lists.
struct TensorTotals {
  void Add(const c10::IValue& value) {
    if (value.isList()) {
      for (const c10::IValue& each : value.toListRef()) Add(each);
    } else if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      if (count++ == 0) first = &tensor;
      elements += tensor.numel();
      bytes += tensor.numel() * tensor.element_size();
    }
  }

  const at::Tensor* first = nullptr;
  int64_t count = 0;
  int64_t elements = 0;
  int64_t bytes = 0;
};

TensorTotals TotalsOf(CallDescriber::Arguments arguments,
                      std::optional<int> position) {
  TensorTotals totals;
  if (position.has_value()) totals.Add(arguments[*position]);
  return totals;
}

std::string_view DtypeName(c10::ScalarType type) {
  static const auto* const names = [] {
    auto* all = new std::vector<std::string>;
    for (int each = 0; each < static_cast<int>(c10::ScalarType::Undefined);
         ++each) {
      const auto dtype = static_cast<c10::ScalarType>(each);
      try {
        all->emplace_back(c10::getDtypeNames(dtype).first);
      } catch (const std::exception&) {
        all->emplace_back(c10::toString(dtype));
      }
    }
    return all;
  }();
  return (*names)[static_cast<size_t>(type)];
}

// Appends to a signature without allocating, and drops what does not fit.
class SignatureWriter {
 public:
  explicit SignatureWriter(CallDescriber::Text& text)
      : next_(text.data()), end_(&text.back()) {}
  ~SignatureWriter() { *next_ = '\0'; }

  SignatureWriter& operator<<(std::string_view text) {
    next_ += text.copy(next_, end_ - next_);
    return *this;
  }
  SignatureWriter& operator<<(int64_t number) {
    if (const auto [end, error] = std::to_chars(next_, end_, number);
        error == std::errc())
      next_ = end;
    return *this;
  }

 private:
  char* next_;
  char* const end_;
};

void WriteTensors(const TensorTotals& tensors, SignatureWriter& out) {
  if (tensors.count > 1) out << tensors.count << " tensors, in all ";
  out << DtypeName(tensors.first->scalar_type()) << "[";
  if (tensors.count > 1) out << tensors.elements;
  for (int64_t axis = 0; tensors.count == 1 && axis < tensors.first->dim();
       ++axis)
    out << (axis == 0 ? "" : ", ") << tensors.first->size(axis);
  out << "]";
}

}  // namespace

CallDescriber::CallDescriber(const c10::FunctionSchema& schema)
    : op_(MUSTER_WATCHED_OTHER),
      name_(schema.name().substr(schema.name().find("::") + 2)),
      reduce_op_(schema.argumentIndexWithName("reduce_op")),
      root_(schema.argumentIndexWithName("root_rank")),
      peer_(schema.argumentIndexWithName(name_ == "send" ? "dst" : "src")),
      tag_(schema.argumentIndexWithName("tag")),
      async_(schema.argumentIndexWithName("async_op")) {
  const auto* known =
      std::ranges::find_if(kKnownOperators, [&](const KnownOperator& each) {
        return name_.find(each.name) != std::string::npos;
      });
  if (known != std::end(kKnownOperators))
    std::tie(name_, op_) = std::tie(known->name, known->op);

  // If an operator has both, its outputs come before its inputs.
  std::vector<int> tensors;
  for (int i = 0; i < std::ssize(schema.arguments()); ++i) {
    if (schema.arguments()[i].type()->str().starts_with("Tensor") &&
        !schema.arguments()[i].type()->str().ends_with("?"))
      tensors.push_back(i);
  }
  if (tensors.empty()) return;
  shown_ = op_ == MUSTER_WATCHED_SCATTER ? tensors.front() : tensors.back();
  if (op_ != MUSTER_WATCHED_ALLTOALL && op_ != MUSTER_WATCHED_OTHER &&
      op_ != MUSTER_WATCHED_BARRIER)
    compared_ = op_ == MUSTER_WATCHED_ALLGATHER ? tensors.front() : shown_;
}

c10::Device CallDescriber::DeviceOf(Arguments arguments) const {
  const at::Tensor* first = TotalsOf(arguments, shown_).first;
  return first == nullptr ? c10::Device(c10::kCPU) : first->device();
}

bool CallDescriber::IsAsync(Arguments arguments) const {
  return !async_.has_value() || arguments[*async_].toBool();
}

void CallDescriber::Describe(Arguments arguments, Text& text,
                             muster_watched_call& call) const {
  SignatureWriter out(text);
  out << name_ << "(";
  size_t digest = std::hash<std::string>()(name_);
  const auto compare = [&](int64_t value) {
    digest = c10::hash_combine(digest * 0x9e3779b97f4a7c15,
                               static_cast<size_t>(value));
  };
  call.op = op_;
  call.peer = peer_.has_value() ? arguments[*peer_].toInt() : -1;
  call.tag = tag_.has_value() ? arguments[*tag_].toInt() : 0;
  if (op_ == MUSTER_WATCHED_SEND || op_ == MUSTER_WATCHED_RECV) {
    out << (op_ == MUSTER_WATCHED_SEND ? "to " : "from ");
    call.peer < 0 ? out << "any" : out << call.peer;
    if (call.tag != 0) out << ", tag " << call.tag;
    out << ", ";
  }
  if (reduce_op_.has_value()) {
    const size_t reduce_op =
        arguments[*reduce_op_].toCustomClass<c10d::ReduceOp>()->op_;
    out << (reduce_op < kReduceOpNames.size() ? kReduceOpNames.at(reduce_op)
                                              : "other")
        << ", ";
    compare(static_cast<int64_t>(reduce_op));
  }
  if (root_.has_value()) {
    out << "root " << arguments[*root_].toInt() << ", ";
    compare(arguments[*root_].toInt());
  }
  // The tensor of a barrier only selects the device.
  const TensorTotals shown = op_ == MUSTER_WATCHED_BARRIER
                                 ? TensorTotals()
                                 : TotalsOf(arguments, shown_);
  if (shown.first != nullptr) {
    WriteTensors(shown, out);
    if (op_ != MUSTER_WATCHED_OTHER)
      compare(static_cast<int64_t>(shown.first->scalar_type()));
  }
  if (compared_.has_value()) {
    const int64_t elements = compared_ == shown_
                                 ? shown.elements
                                 : TotalsOf(arguments, compared_).elements;
    if (compared_ != shown_) out << ", into " << elements;
    compare(elements);
  }
  out << ")";
  call.signature = text.data();
  call.bytes = shown.bytes;
  call.digest = static_cast<int64_t>(digest);
}

}  // namespace muster::adapter
