weft_tablegen(WeftTilePassesGen Passes.td
  Dialect/Tile/Transforms/Passes.h.inc "-gen-pass-decls -name Tile")

weft_mlir_library(WeftTileTransforms
  Allocate.cpp
  AssignLayouts.cpp
  AttachTarget.cpp
  Distribute/Addressing.cpp
  Distribute/Distribute.cpp
  Distribute/Distributor.cpp
  Distribute/Products.cpp
  Distribute/Rearrangements.cpp
  Distribute/Registers.cpp
  Distribute/Transfers.cpp
  InsertBarriers.cpp
  Int.cpp
  LegalizeContiguity.cpp
  Normalize.cpp
  Numbers.cpp
  Pipeline.cpp
  Plan.cpp
  PlanProducts.cpp
  Reloading.cpp
  Slice.cpp
  Specialize.cpp
  SplitAddresses.cpp
  StageExchanges.cpp
  Staging.cpp
  TileClasses.cpp
  Walk.cpp
  LINK WeftTileAnalysis)
add_dependencies(WeftTileTransforms WeftTilePassesGen)
