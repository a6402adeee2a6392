// Builds, folds and evaluates expressions.

#include "Bundle/Expr.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

namespace weft {

using Op = Expr::Op;
using Kind = Expr::Kind;

/// An expression with this many nodes remembers its value for a form of call.
constexpr unsigned kShortNodes = 4;
/// One with this many also remembers it by the values of its leaves, if it has
/// no more than `kMaxLeaves`. That serves a call in which other things change.
constexpr unsigned kLongNodes = 40;
constexpr unsigned kMaxLeaves = 6;

struct Expr::Node {
  Kind kind;
  Op op = Op::Add;
  unsigned argument = 0;
  unsigned dim = 0;
  unsigned depth = 1;
  std::array<Expr, 3> operands;
  /// Counted up to `kLongNodes`, and up to one past `kMaxLeaves`.
  unsigned nodeCount = 1;
  unsigned leafCount = 0;
  std::array<const Node *, kMaxLeaves + 1> leaves = {};
  /// Unlike its address, no later node has it.
  uint64_t serial = 0;

  void addLeaf(const Node *leaf);
  /// Sets `failed` on overflow or division by zero, and then gives anything.
  int64_t evaluate(const ExprInputs &inputs, bool &failed) const;
  static int64_t evaluate(const Expr &expr, const ExprInputs &inputs,
                          bool &failed);
};

static std::optional<int64_t> divide(Op op, int64_t a, int64_t b) {
  if (b == 0)
    return std::nullopt;
  if (a == INT64_MIN && b == -1)
    return op == Op::Rem ? std::optional<int64_t>(0) : std::nullopt;
  // Most divisors are powers of two, and a division is the slowest step here.
  bool isShift =
      a >= 0 && b > 0 && std::has_single_bit(static_cast<uint64_t>(b));
  int64_t quotient =
      isShift ? a >> std::countr_zero(static_cast<uint64_t>(b)) : a / b;
  int64_t remainder = a - quotient * b;
  if (op == Op::Rem)
    return remainder;
  if (op == Op::Div || remainder == 0)
    return quotient;
  bool negative = (a < 0) != (b < 0);
  return op == Op::FloorDiv ? quotient - negative : quotient + !negative;
}

[[gnu::always_inline]] static inline std::optional<int64_t>
apply(Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
  case Op::Add:
    return __builtin_add_overflow(a, b, &result) ? std::nullopt
                                                 : std::optional(result);
  case Op::Sub:
    return __builtin_sub_overflow(a, b, &result) ? std::nullopt
                                                 : std::optional(result);
  case Op::Mul:
    return __builtin_mul_overflow(a, b, &result) ? std::nullopt
                                                 : std::optional(result);
  case Op::Div:
  case Op::Rem:
  case Op::FloorDiv:
  case Op::CeilDiv:
    return divide(op, a, b);
  case Op::Min:
    return std::min(a, b);
  case Op::Max:
    return std::max(a, b);
  case Op::Eq:
    return a == b;
  case Op::Ne:
    return a != b;
  case Op::Lt:
    return a < b;
  case Op::Le:
    return a <= b;
  case Op::And:
    return a != 0 && b != 0;
  case Op::Or:
    return a != 0 || b != 0;
  }
  return std::nullopt;
}

/// Gives 1 where `value` is not zero, and otherwise 0.
static Expr toTruth(const Expr &value) {
  bool isTruth = value.getKind() == Kind::Binary && value.getOp() >= Op::Eq;
  return isTruth ? value : ne(value, 0);
}

static std::optional<Expr> foldLogical(Op op, const Expr &lhs,
                                       const Expr &rhs) {
  bool decisive = op == Op::Or;
  if (auto known = lhs.getConstant())
    return (*known != 0) == decisive ? Expr(decisive) : toTruth(rhs);
  if (auto known = rhs.getConstant())
    return (*known != 0) == decisive ? Expr(decisive) : toTruth(lhs);
  return lhs == rhs ? std::optional(toTruth(lhs)) : std::nullopt;
}

static std::optional<Expr> foldIdentity(Op op, const Expr &lhs,
                                        const Expr &rhs) {
  auto when = [](bool holds, const Expr &result) {
    return holds ? std::optional(result) : std::nullopt;
  };
  switch (op) {
  case Op::Add:
    return lhs == 0 ? rhs : when(rhs == 0, lhs);
  case Op::Sub:
    return lhs == rhs ? Expr(0) : when(rhs == 0, lhs);
  case Op::Mul:
    if (lhs == 0 || rhs == 0)
      return Expr(0);
    return lhs == 1 ? rhs : when(rhs == 1, lhs);
  case Op::Div:
  case Op::FloorDiv:
  case Op::CeilDiv:
    return when(rhs == 1, lhs);
  case Op::Rem:
    return when(rhs == 1, 0);
  case Op::Min:
  case Op::Max:
    return when(lhs == rhs, lhs);
  case Op::Eq:
  case Op::Le:
    return when(lhs == rhs, 1);
  case Op::Ne:
  case Op::Lt:
    return when(lhs == rhs, 0);
  case Op::And:
  case Op::Or:
    return foldLogical(op, lhs, rhs);
  }
  return std::nullopt;
}

void Expr::Node::addLeaf(const Node *leaf) {
  auto isSame = [&](const Node *other) {
    return other->kind == leaf->kind && other->argument == leaf->argument &&
           other->dim == leaf->dim;
  };
  if (leafCount <= kMaxLeaves &&
      std::ranges::none_of(std::span(leaves).first(leafCount), isSame))
    leaves[leafCount++] = leaf;
}

Expr Expr::make(Node node) {
  auto made = std::make_shared<Node>(std::move(node));
  Expr result;
  result.node = made;
  if (result.getOperands().empty())
    made->addLeaf(made.get());
  for (const Expr &operand : result.getOperands()) {
    made->depth = std::max(made->depth, operand.getDepth() + 1);
    if (const Node *inner = operand.node.get()) {
      made->nodeCount =
          std::min(made->nodeCount + inner->nodeCount, kLongNodes);
      for (const Node *leaf : std::span(inner->leaves).first(inner->leafCount))
        made->addLeaf(leaf);
    }
  }
  static std::atomic<uint64_t> serials = 0;
  if (made->nodeCount >= kShortNodes)
    made->serial = ++serials;
  return result;
}

Expr Expr::leaf(Kind kind, unsigned argument, unsigned dim) {
  assert(kind != Kind::Constant && kind != Kind::Binary &&
         kind != Kind::Select && "not a leaf");
  return make({.kind = kind, .argument = argument, .dim = dim});
}

Expr Expr::extent(unsigned argument, unsigned dim) {
  return leaf(Kind::Extent, argument, dim);
}
Expr Expr::stride(unsigned argument, unsigned dim) {
  return leaf(Kind::Stride, argument, dim);
}
Expr Expr::alignment(unsigned argument) {
  return leaf(Kind::Alignment, argument, 0);
}
Expr Expr::offset(unsigned argument) { return leaf(Kind::Offset, argument, 0); }
Expr Expr::scalar(unsigned argument) { return leaf(Kind::Scalar, argument, 0); }
Expr Expr::smCount() { return leaf(Kind::SmCount, 0, 0); }
Expr Expr::bindingBytes(unsigned argument) {
  return leaf(Kind::BindingBytes, argument, 0);
}
Expr Expr::maxBindingBytes() { return leaf(Kind::MaxBindingBytes, 0, 0); }

Expr Expr::binary(Op op, const Expr &lhs, const Expr &rhs) {
  if (!lhs.node && !rhs.node)
    if (auto value = apply(op, lhs.constant, rhs.constant))
      return *value;
  if (auto folded = foldIdentity(op, lhs, rhs))
    return *folded;
  return make({.kind = Kind::Binary, .op = op, .operands = {lhs, rhs}});
}

Expr Expr::select(const Expr &condition, const Expr &ifTrue,
                  const Expr &ifFalse) {
  if (!condition.node)
    return condition.constant != 0 ? ifTrue : ifFalse;
  if (ifTrue == ifFalse)
    return ifTrue;
  return make({.kind = Kind::Select, .operands = {condition, ifTrue, ifFalse}});
}

Kind Expr::getKind() const { return node ? node->kind : Kind::Constant; }
Op Expr::getOp() const { return node->op; }
unsigned Expr::getArgument() const { return node->argument; }
unsigned Expr::getDim() const { return node->dim; }
unsigned Expr::getDepth() const { return node ? node->depth : 1; }

std::span<const Expr> Expr::getOperands() const {
  if (getKind() == Kind::Select)
    return node->operands;
  if (getKind() == Kind::Binary)
    return std::span(node->operands).first(2);
  return {};
}

void Expr::walkArgumentLeaves(
    const std::function<void(const Expr &)> &visit) const {
  if ((getKind() >= Kind::Extent && getKind() <= Kind::Scalar) ||
      getKind() == Kind::BindingBytes)
    visit(*this);
  for (const Expr &operand : getOperands())
    operand.walkArgumentLeaves(visit);
}

bool Expr::operator==(const Expr &other) const {
  if (node == other.node)
    return constant == other.constant;
  return node && other.node && node->kind == other.node->kind &&
         node->op == other.node->op && node->argument == other.node->argument &&
         node->dim == other.node->dim && node->operands == other.node->operands;
}

static int64_t getBindingOffset(const Array &array, uint64_t alignment) {
  if (array.isEmpty())
    return 0;
  // Without bindings it counts from the vector that holds element 0.
  uint64_t bytes = alignment == 0
                       ? array.address % 16
                       : array.address - array.getBindingStart(alignment);
  return static_cast<int64_t>(bytes * 8 / getBitWidth(array.type));
}

// Most operands are constants or extents, which are not worth a call.
[[gnu::always_inline]] inline int64_t
Expr::Node::evaluate(const Expr &expr, const ExprInputs &inputs, bool &failed) {
  const Node *node = expr.node.get();
  if (!node)
    return expr.constant;
  if (node->kind == Kind::Extent)
    return std::get_if<Array>(&inputs.arguments[node->argument])
        ->shape[node->dim];
  return node->evaluate(inputs, failed);
}

int64_t Expr::Node::evaluate(const ExprInputs &inputs, bool &failed) const {
  auto array = [&]() -> const Array & {
    return *std::get_if<Array>(&inputs.arguments[argument]);
  };
  auto take = [&](std::optional<int64_t> value) {
    failed |= !value;
    return value.value_or(0);
  };
  if (kind == Kind::Binary) {
    int64_t first = evaluate(operands[0], inputs, failed);
    if (op == (first != 0 ? Op::Or : Op::And))
      return first != 0;
    return take(apply(op, first, evaluate(operands[1], inputs, failed)));
  }
  switch (kind) {
  case Kind::Extent:
    return array().shape[dim];
  case Kind::Stride:
    return array().shape[dim] <= 1 ? 0 : array().strides[dim];
  case Kind::Alignment:
    return int64_t{1} << std::countr_zero(array().address | 256);
  case Kind::Offset:
    return take(getBindingOffset(array(), inputs.bindingAlignment));
  case Kind::Scalar:
    return take(std::get_if<Scalar>(&inputs.arguments[argument])->getInteger());
  case Kind::SmCount:
    return inputs.smCount;
  case Kind::BindingBytes:
    return array().isEmpty()
               ? 0
               : static_cast<int64_t>(array().getBindingBytes(
                     std::max<uint64_t>(inputs.bindingAlignment, 1)));
  case Kind::MaxBindingBytes:
    return inputs.maxBindingBytes;
  case Kind::Select:
  case Kind::Constant:
  case Kind::Binary:
    break;
  }
  return evaluate(operands[evaluate(operands[0], inputs, failed) != 0 ? 1 : 2],
                  inputs, failed);
}

namespace {
/// An expression's serial number and the values of its leaves, then its own.
struct Remembered {
  std::array<uint64_t, 1 + kMaxLeaves> key;
  int64_t value;
};
} // namespace

std::optional<int64_t> Expr::evaluateNode(const ExprInputs &inputs) const {
  if (inputs.form == 0 || node->serial == 0)
    return evaluateByLeaves(inputs);
  struct Slot {
    uint64_t serial, form;
    int64_t value;
  };
  constexpr unsigned kSlotBits = 11;
  thread_local std::array<Slot, 1U << kSlotBits> slots;
  Slot &slot =
      slots[mixHash(mixHash(0, node->serial), inputs.form) >> (64 - kSlotBits)];
  if (slot.serial == node->serial && slot.form == inputs.form)
    return slot.value;
  std::optional<int64_t> value = evaluateByLeaves(inputs);
  if (value)
    slot = {node->serial, inputs.form, *value};
  return value;
}

std::optional<int64_t> Expr::evaluateByLeaves(const ExprInputs &inputs) const {
  bool failed = false;
  bool isLong = node->nodeCount == kLongNodes && node->leafCount <= kMaxLeaves;
  Remembered call{{node->serial}, 0};
  uint64_t hash = mixHash(0, node->serial);
  for (unsigned n = 0; isLong && n < node->leafCount; ++n) {
    call.key[n + 1] = node->leaves[n]->evaluate(inputs, failed);
    hash = mixHash(hash, call.key[n + 1]);
  }
  // A leaf that fails may be one that the value doesn't need.
  Remembered *slot = nullptr;
  if (!std::exchange(failed, false) && isLong) {
    constexpr unsigned kSlotBits = 9;
    thread_local std::array<Remembered, 1U << kSlotBits> slots;
    slot = &slots[hash >> (64 - kSlotBits)];
    if (slot->key == call.key)
      return slot->value;
  }
  call.value = Node::evaluate(*this, inputs, failed);
  if (failed)
    return std::nullopt;
  if (slot)
    *slot = call;
  return call.value;
}

} // namespace weft
