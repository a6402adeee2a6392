// Compiles a polynomial to a kernel that evaluates it at each element:
//
//   polynomial vulkan 2 0 -1 > kernel.weft    # x = 2 x^2 - 1

#include "weft/Compiler/Compiler.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
namespace tile = weft::tile;

constexpr int64_t kTileSize = 1024;

/// The highest power's coefficient comes first.
static void buildKernel(ImplicitLocOpBuilder &builder,
                        ArrayRef<double> coefficients) {
  Type f32 = builder.getF32Type();
  Type arrayType = MemRefType::get({ShapedType::kDynamic}, f32);
  Type tileType = RankedTensorType::get({kTileSize}, f32);
  auto kernel = tile::KernelOp::create(builder, "polynomial", arrayType);
  builder.setInsertionPointToEnd(kernel.getBody());

  Value array = kernel.getArgument(0);
  OpFoldResult start = builder.getIndexAttr(0);
  OpFoldResult end = memref::DimOp::create(builder, array, 0).getResult();
  OpFoldResult step = builder.getIndexAttr(kTileSize);
  auto space = scf::ForallOp::create(builder, start, end, step, ValueRange(),
                                     std::nullopt);
  builder.setInsertionPoint(space.getTerminator());

  // The last tile may cross the array's end, and needs no mask.
  Value index = space.getInductionVar(0);
  Value x = tile::LoadOp::create(builder, tileType, array, index, Value());
  auto constant = [&](double number) -> Value {
    return arith::ConstantOp::create(builder,
                                     builder.getFloatAttr(f32, number));
  };
  Value sum =
      tile::BroadcastOp::create(builder, tileType, constant(coefficients[0]));
  for (double coefficient : coefficients.drop_front())
    sum = tile::FmaOp::create(builder, tileType, sum, x, constant(coefficient));
  tile::StoreOp::create(builder, sum, array, index);
}

int main(int argc, char **argv) {
  SmallVector<double> coefficients;
  bool isValid = argc > 2;
  for (int i = 2; i < argc; ++i)
    isValid &= !StringRef(argv[i]).getAsDouble(coefficients.emplace_back());
  if (!isValid) {
    llvm::errs() << "usage: polynomial TARGET COEFFICIENT... > BUNDLE\n";
    return 1;
  }

  DialectRegistry registry;
  weft::registerDialects(registry);
  MLIRContext context(registry);
  context
      .loadDialect<tile::TileDialect, memref::MemRefDialect, scf::SCFDialect>();
  ImplicitLocOpBuilder builder(UnknownLoc::get(&context), &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getLoc());
  builder.setInsertionPointToEnd(module->getBody());
  buildKernel(builder, coefficients);

  // Errors go to the context's diagnostic handler, which prints them.
  FailureOr<std::string> bundle = weft::compile(*module, {.target = argv[1]});
  if (failed(bundle))
    return 1;
  llvm::outs() << *bundle;
  return 0;
}
