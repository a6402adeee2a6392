weft_mlir_library(WeftTarget LINK WeftLayout)
