// The integer expressions that a bundle evaluates on the host at each launch:
// guards, grids, workspace sizes, tensor maps and kernel parameters.

#ifndef WEFT_LIB_BUNDLE_EXPR_H
#define WEFT_LIB_BUNDLE_EXPR_H

#include "Bundle/Array.h"
#include "weft/Support/Result.h"

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// What the leaves of an expression read.
struct ExprInputs {
  /// They must match the signature that the expression was written for.
  std::span<const CallArgument> arguments;
  int64_t smCount = 1;
  /// Bindings start at a multiple of this many bytes; 0 if there are none.
  uint64_t bindingAlignment = 0;
  int64_t maxBindingBytes = INT64_MAX;
  /// From `withForm`, so that expressions can remember their values; or 0.
  uint64_t form = 0;
};

/// The high bits of the result depend on all of both.
constexpr uint64_t mixHash(uint64_t hash, uint64_t word) {
  return (hash ^ word ^ (hash >> 32)) * 0x9E3779B97F4A7C15;
}

/// An immutable expression on signed 64-bit integers. Comparisons give 0 or 1.
/// Overflow and division by zero are errors at evaluation. Building one folds
/// constants and identities such as `x * 1` and `1 && x`.
class Expr {
public:
  enum class Op : uint8_t {
    Add,
    Sub,
    Mul,
    Div, ///< Rounds towards zero.
    Rem, ///< Has the sign of the dividend.
    FloorDiv,
    CeilDiv,
    Min,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
    And, ///< Logical; the right side is evaluated only if it matters.
    Or,  ///< Likewise.
  };

  enum class Kind : uint8_t {
    Constant,
    Extent,
    Stride,
    Alignment,
    Offset,
    Scalar,
    SmCount,
    Binary,
    Select,
    BindingBytes,
    MaxBindingBytes,
  };

  /// Deeper expressions are refused in text and in bundles.
  static constexpr unsigned kMaxDepth = 256;

  Expr(int64_t constant = 0) : constant(constant) {}

  static Expr extent(unsigned argument, unsigned dim);
  /// In elements. A dimension of extent 0 or 1 has stride 0, whatever the
  /// caller passed.
  static Expr stride(unsigned argument, unsigned dim);
  /// The largest power of two, up to 256, that divides the byte address of an
  /// array's first element.
  static Expr alignment(unsigned argument);
  /// Elements from the start of an array's binding to its first element. On
  /// CUDA it counts from the multiple of 16 bytes at or before that. On Vulkan
  /// a binding starts at such a multiple.
  static Expr offset(unsigned argument);
  /// An integer scalar, extended as its type says.
  static Expr scalar(unsigned argument);
  static Expr smCount();
  /// The length of the Vulkan binding that would hold an array; 0 if it is
  /// empty.
  static Expr bindingBytes(unsigned argument);
  /// The device's `maxStorageBufferRange`.
  static Expr maxBindingBytes();
  /// Any of the above. A part that `kind` lacks must be 0.
  static Expr leaf(Kind kind, unsigned argument, unsigned dim);

  static Expr binary(Op op, const Expr &lhs, const Expr &rhs);
  /// Evaluates only the side that `condition` picks.
  static Expr select(const Expr &condition, const Expr &ifTrue,
                     const Expr &ifFalse);

  /// Reads what `str` prints, such as
  /// `ceildiv(extent(0, 1), 128) * 2 <= sm_count && stride(1, 0) % 8 == 0`.
  static Result<Expr> parse(std::string_view text);
  std::string str() const;

  std::optional<int64_t> getConstant() const {
    return node ? std::nullopt : std::optional(constant);
  }

  /// Gives nothing on overflow or division by zero. It never allocates.
  std::optional<int64_t> evaluate(const ExprInputs &inputs) const {
    return node ? evaluateNode(inputs) : constant;
  }

  Kind getKind() const;
  /// Of a binary expression.
  Op getOp() const;
  /// Of a leaf that reads an argument.
  unsigned getArgument() const;
  /// Of an extent or a stride.
  unsigned getDim() const;
  std::span<const Expr> getOperands() const;
  /// A constant or a leaf has depth 1.
  unsigned getDepth() const;
  /// Visits each leaf that reads an argument.
  void walkArgumentLeaves(const std::function<void(const Expr &)> &visit) const;

  /// Compares structure; `eq` builds a comparison.
  bool operator==(const Expr &other) const;

  // Only an operand of this type finds these, so plain integers never do.
  friend Expr operator+(const Expr &a, const Expr &b) {
    return binary(Op::Add, a, b);
  }
  friend Expr operator-(const Expr &a, const Expr &b) {
    return binary(Op::Sub, a, b);
  }
  friend Expr operator*(const Expr &a, const Expr &b) {
    return binary(Op::Mul, a, b);
  }
  friend Expr operator/(const Expr &a, const Expr &b) {
    return binary(Op::Div, a, b);
  }
  friend Expr operator%(const Expr &a, const Expr &b) {
    return binary(Op::Rem, a, b);
  }
  friend Expr operator&&(const Expr &a, const Expr &b) {
    return binary(Op::And, a, b);
  }
  friend Expr operator||(const Expr &a, const Expr &b) {
    return binary(Op::Or, a, b);
  }
  friend Expr floorDiv(const Expr &a, const Expr &b) {
    return binary(Op::FloorDiv, a, b);
  }
  friend Expr ceilDiv(const Expr &a, const Expr &b) {
    return binary(Op::CeilDiv, a, b);
  }
  friend Expr min(const Expr &a, const Expr &b) {
    return binary(Op::Min, a, b);
  }
  friend Expr max(const Expr &a, const Expr &b) {
    return binary(Op::Max, a, b);
  }
  friend Expr eq(const Expr &a, const Expr &b) { return binary(Op::Eq, a, b); }
  friend Expr ne(const Expr &a, const Expr &b) { return binary(Op::Ne, a, b); }
  friend Expr lt(const Expr &a, const Expr &b) { return binary(Op::Lt, a, b); }
  friend Expr le(const Expr &a, const Expr &b) { return binary(Op::Le, a, b); }

private:
  struct Node;
  static Expr make(Node node);
  std::optional<int64_t> evaluateNode(const ExprInputs &inputs) const;
  std::optional<int64_t> evaluateByLeaves(const ExprInputs &inputs) const;

  /// Null for a constant.
  std::shared_ptr<const Node> node;
  int64_t constant;
};

} // namespace weft

#endif // WEFT_LIB_BUNDLE_EXPR_H
