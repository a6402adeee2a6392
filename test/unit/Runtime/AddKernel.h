// A Vulkan bundle that needs no compiler.

#ifndef WEFT_TEST_UNIT_RUNTIME_ADDKERNEL_H
#define WEFT_TEST_UNIT_RUNTIME_ADDKERNEL_H

#include "../Bundle/TestSupport.h"

namespace weft::test {

/// One side of Inputs/add.spvasm.
struct Operand {
  static Operand argument(unsigned index) {
    return {BufferParameter{index}, Expr::offset(index),
            Expr::stride(index, 0)};
  }

  Parameter binding;
  Expr offset = 0;
  Expr stride = 1;
};

/// Sets `to = from + addend` for as many elements as argument 1 has.
Launch makeAddLaunch(const Operand &from, const Operand &to,
                     const Parameter &addend);

/// The kernel `add(x, y, n)` sets `y = x + n` on i32, in place if need be.
Bundle makeAddBundle();

} // namespace weft::test

#endif // WEFT_TEST_UNIT_RUNTIME_ADDKERNEL_H
