// What each op, with its attributes, is to the interpreter.

#ifndef WEFT_LIB_REFERENCE_LOADOPS_H
#define WEFT_LIB_REFERENCE_LOADOPS_H

#include "Reference/Program.h"

#include "mlir/IR/Operation.h"

namespace weft::reference {

std::optional<ScalarType> translateScalarType(mlir::Type type);

/// The bits of each element, or of one for a splat; empty if they are opaque.
std::vector<int64_t> translateConstant(mlir::Attribute value);

/// Nothing stands for an op that must be found among the pointwise ones.
std::optional<Opcode> getOpcode(mlir::Operation *op);
PointwiseFunction findPointwiseOp(mlir::Operation *op);

void translateAttributes(mlir::Operation *op, Instruction &result);

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_LOADOPS_H
