weft_library(WeftLayout)
