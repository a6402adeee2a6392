#include "weft-c/Dialect.h"

#include "weft-c/Experimental.h"
#include "weft/Compiler/Compiler.h"
#include "weft/Dialect/Tile/IR/TileDialect.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/CAPI/Support.h"

#include <mutex>

using namespace mlir;
using namespace weft::tile;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Tile, tile, TileDialect)

void weftRegisterDialects(MlirDialectRegistry registry) {
  weft::registerDialects(*unwrap(registry));
}

void weftRegisterPasses() {
  static std::once_flag once;
  std::call_once(once, weft::registerPasses);
}

static MLIRContext *loadDialect(MlirLocation location) {
  MLIRContext *context = unwrap(location).getContext();
  context->getOrLoadDialect<TileDialect>();
  return context;
}

template <typename Attr, typename... Parameters>
static MlirAttribute getChecked(MlirLocation location,
                                Parameters... parameters) {
  auto report = [&] { return emitError(unwrap(location)); };
  return wrap(Attr::getChecked(function_ref<InFlightDiagnostic()>(report),
                               loadDialect(location), parameters...));
}

static MlirAttribute refuse(MlirLocation location, const Twine &reason) {
  emitError(unwrap(location), reason);
  return {nullptr};
}

MlirAttribute weftSwizzleAttrGet(MlirLocation location, int bits, int base,
                                 int shift, bool inBytes) {
  return getChecked<SwizzleAttr>(location, bits, base, shift, inBytes);
}

MlirAttribute weftLayoutAttrGet(MlirLocation location, intptr_t rank,
                                const int64_t *modeCounts, const int64_t *sizes,
                                const int64_t *strides, MlirAttribute swizzle) {
  if (rank < 1 || !modeCounts || !sizes || !strides)
    return refuse(location, "a layout needs a dimension, sizes and strides");
  ArrayRef<int64_t> counts(modeCounts, rank);
  if (llvm::any_of(counts, [](int64_t n) { return n < 1 || n > INT32_MAX; }))
    return refuse(location, "each dimension of a layout needs a mode");
  if (swizzle.ptr && !weftAttributeIsASwizzle(swizzle))
    return refuse(location, "a layout's swizzle must be a #tile.swizzle");
  size_t modes = llvm::sum_of(counts);
  return getChecked<LayoutAttr>(location, ArrayRef(sizes, modes),
                                ArrayRef(strides, modes), counts,
                                cast_if_present<SwizzleAttr>(unwrap(swizzle)));
}

MlirAttribute weftInterleaveAttrGet(MlirLocation location, int64_t rowsPerTile,
                                    int64_t columns, MlirStringRef order,
                                    int64_t bias) {
  std::optional<weft::Layout> layout;
  if (order.length != 0) {
    auto parsed = weft::Layout::parse(unwrap(order));
    if (!parsed)
      return refuse(location, parsed.error().message);
    layout = *parsed;
  }
  auto interleave = weft::Interleave::get(rowsPerTile, columns, layout, bias);
  if (!interleave)
    return refuse(location, interleave.error().message);
  return wrap(InterleaveAttr::get(loadDialect(location), *interleave));
}

static weft::Interleave getInterleave(MlirAttribute attribute) {
  return cast<InterleaveAttr>(unwrap(attribute)).getValue();
}

int64_t weftInterleaveAttrGetRowsPerTile(MlirAttribute attribute) {
  return getInterleave(attribute).rowsPerTile();
}

int64_t weftInterleaveAttrGetColumns(MlirAttribute attribute) {
  return getInterleave(attribute).columns();
}

int64_t weftInterleaveAttrGetBias(MlirAttribute attribute) {
  return getInterleave(attribute).bias();
}

void weftInterleaveAttrPrintOrder(MlirAttribute attribute,
                                  MlirStringCallback callback, void *userData) {
  callback(wrap(StringRef(getInterleave(attribute).order().str())), userData);
}

MlirAttribute weftWindowAttrGet(MlirLocation location, unsigned rank) {
  return wrap(WindowAttr::get(loadDialect(location), rank));
}

MlirAttribute weftSharedAttrGet(MlirLocation location) {
  return wrap(SharedAttr::get(loadDialect(location)));
}

MlirAttribute weftDistributionAttrGet(MlirLocation location,
                                      MlirStringRef layout, intptr_t rank,
                                      const int64_t *shape) {
  if (rank < 1 || !shape)
    return refuse(location, "a distribution needs a shape");
  auto parsed = weft::Layout::parse(unwrap(layout));
  if (!parsed)
    return refuse(location, parsed.error().message);
  auto distribution =
      weft::Distribution::fromLayout(*parsed, std::span(shape, rank));
  if (!distribution)
    return refuse(location, distribution.error().message);
  return wrap(DistributionAttr::get(loadDialect(location), *distribution));
}

bool weftAttributeIsASwizzle(MlirAttribute attribute) {
  return isa_and_present<SwizzleAttr>(unwrap(attribute));
}

bool weftAttributeIsALayout(MlirAttribute attribute) {
  return isa_and_present<LayoutAttr>(unwrap(attribute));
}

bool weftAttributeIsAnInterleave(MlirAttribute attribute) {
  return isa_and_present<InterleaveAttr>(unwrap(attribute));
}

bool weftAttributeIsAWindow(MlirAttribute attribute) {
  return isa_and_present<WindowAttr>(unwrap(attribute));
}

bool weftAttributeIsAShared(MlirAttribute attribute) {
  return isa_and_present<SharedAttr>(unwrap(attribute));
}

bool weftAttributeIsADistribution(MlirAttribute attribute) {
  return isa_and_present<DistributionAttr>(unwrap(attribute));
}
