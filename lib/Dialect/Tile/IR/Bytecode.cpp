// The version that the dialect writes into MLIR bytecode.

#include "weft/Dialect/Tile/IR/TileDialect.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace weft::tile;

/// A change to a portable op's operands or attributes raises this, converts the
/// older form in `upgradeFromVersion`, and adds a file to `bytecode.test`.
constexpr uint64_t kVersion = 1;

namespace {
struct TileVersion : DialectVersion {
  explicit TileVersion(uint64_t number) : number(number) {}

  uint64_t number;
};

struct TileBytecode : BytecodeDialectInterface {
  explicit TileBytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(kVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    uint64_t number = 0;
    if (failed(reader.readVarInt(number)))
      return nullptr;
    if (number >= 1 && number <= kVersion)
      return std::make_unique<TileVersion>(number);
    reader.emitError() << "the file has version " << number
                       << " of the tile dialect, but Weft " WEFT_VERSION
                          " reads versions 1 to "
                       << kVersion << "; use a newer Weft";
    return nullptr;
  }
};
} // namespace

void TileDialect::registerBytecodeVersions() { addInterfaces<TileBytecode>(); }
