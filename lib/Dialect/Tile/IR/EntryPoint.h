// What `tile.kernel` and `tile.program` have in common: named arguments, no
// results, and one block.

#ifndef WEFT_LIB_DIALECT_TILE_IR_ENTRYPOINT_H
#define WEFT_LIB_DIALECT_TILE_IR_ENTRYPOINT_H

#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace weft::tile {

void buildEntryPoint(mlir::OpBuilder &builder, mlir::OperationState &state,
                     llvm::StringRef name, mlir::TypeRange argumentTypes);
mlir::ParseResult parseEntryPoint(mlir::OpAsmParser &parser,
                                  mlir::OperationState &state);
void printEntryPoint(mlir::OpAsmPrinter &printer,
                     mlir::FunctionOpInterface entry);
mlir::LogicalResult verifyEntryPoint(mlir::FunctionOpInterface entry);

/// The name in the source, or else `argN`.
std::string getEntryArgumentName(mlir::Operation *entry, unsigned index);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_IR_ENTRYPOINT_H
