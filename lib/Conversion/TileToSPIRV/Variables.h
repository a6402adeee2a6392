// A shader's global variables: its bindings, push constants, shared arrays and
// built-in inputs. Each is declared at its first use.

#ifndef WEFT_LIB_CONVERSION_TILETOSPIRV_VARIABLES_H
#define WEFT_LIB_CONVERSION_TILETOSPIRV_VARIABLES_H

#include "Dialect/Tile/Analysis/Launch.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"

namespace weft::tile::shader {

class Variables {
public:
  Variables(KernelOp kernel, const Launch &launch,
            mlir::spirv::ModuleOp shader);

  /// Points to value `index` of `type` in the binding of parameter `slot`.
  mlir::Value pointToBinding(mlir::ImplicitLocOpBuilder &builder, unsigned slot,
                             mlir::Type type, mlir::Value index);
  /// Likewise, in the shared array for values of `type`.
  mlir::Value pointToShared(mlir::ImplicitLocOpBuilder &builder,
                            mlir::Type type, mlir::Value index);
  /// One of the 32-bit words of the scalar or value parameter `slot`.
  mlir::Value loadWord(mlir::ImplicitLocOpBuilder &builder, unsigned slot,
                       unsigned word);
  mlir::Value loadBuiltIn(mlir::ImplicitLocOpBuilder &builder,
                          mlir::spirv::BuiltIn builtIn, mlir::Type type);

private:
  /// The variable `name`. `describe` decorates it if it is new.
  mlir::Value
  getAddress(mlir::ImplicitLocOpBuilder &builder, llvm::StringRef name,
             mlir::Type pointee, mlir::spirv::StorageClass storage,
             llvm::function_ref<void(mlir::spirv::GlobalVariableOp)> describe);
  mlir::Value pointToBuffer(mlir::ImplicitLocOpBuilder &builder,
                            unsigned binding, mlir::Type type,
                            mlir::Value index);

  mlir::spirv::ModuleOp shader;
  llvm::StringMap<mlir::spirv::GlobalVariableOp> variables;
  /// For each parameter, its binding or its first word.
  llvm::SmallVector<unsigned> places;
  /// For each binding, whether the kernel may write the memory behind it.
  llvm::SmallVector<bool> written;
  unsigned words = 0;
  bool hasBarrier = false;
  /// By the bytes of an element.
  llvm::DenseMap<int64_t, int64_t> sharedBytes;
};

} // namespace weft::tile::shader

#endif // WEFT_LIB_CONVERSION_TILETOSPIRV_VARIABLES_H
