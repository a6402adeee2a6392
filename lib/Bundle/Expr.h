// The integer expressions that a bundle evaluates on the host at each launch:
// guards, grids, workspace sizes, tensor maps and kernel parameters.

#ifndef WEFT_LIB_BUNDLE_EXPR_H
#define WEFT_LIB_BUNDLE_EXPR_H

#include "weft/Support/Result.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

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

  Expr(int64_t constant = 0);

  static Expr extent(unsigned argument, unsigned dim);
  /// In elements. A dimension of extent 0 or 1 has stride 0, whatever the
  /// caller passed.
  static Expr stride(unsigned argument, unsigned dim);
  /// The largest power of two, up to 256, that divides the byte address of an
  /// array's first element.
  static Expr alignment(unsigned argument);
  /// Elements from the start of an array's binding to its first element. It is
  /// 0 on CUDA. On Vulkan a binding starts at a multiple of 16 bytes.
  static Expr offset(unsigned argument);
  /// An integer scalar, extended as its type says.
  static Expr scalar(unsigned argument);
  static Expr smCount();

  static Expr binary(Op op, const Expr &lhs, const Expr &rhs);
  /// Evaluates only the side that `condition` picks.
  static Expr select(const Expr &condition, const Expr &ifTrue,
                     const Expr &ifFalse);

  /// Reads what `str` prints, such as
  /// `ceildiv(extent(0, 1), 128) * 2 <= sm_count && stride(1, 0) % 8 == 0`.
  static Result<Expr> parse(std::string_view text);
  std::string str() const;

  std::optional<int64_t> getConstant() const;
};

} // namespace weft

#endif // WEFT_LIB_BUNDLE_EXPR_H
