#include "AddKernel.h"

#include <fstream>

namespace weft::test {

Launch makeAddLaunch(const Operand &from, const Operand &to,
                     const Parameter &addend) {
  std::ostringstream code;
  code << std::ifstream(ADD_SHADER, std::ios::binary).rdbuf();
  Expr count = Expr::extent(1, 0);
  Launch launch{"main", code.str(),
                8,      {ceilDiv(count, 8), 1, 1},
                0,      {from.binding, to.binding}};
  for (const Expr &value :
       {count, from.offset, from.stride, to.offset, to.stride})
    launch.parameters.emplace_back(ValueParameter{value, 32});
  launch.parameters.push_back(addend);
  return launch;
}

Bundle makeAddBundle() {
  Signature signature{"add",
                      {declareArray("x", 1, false, ElementType::I32),
                       declareArray("y", 1, true, ElementType::I32),
                       {"n", ElementType::I32}}};
  signature.arguments[0].inPlaceWith = {1};
  signature.arguments[1].inPlaceWith = {0};
  Variant variant{
      .description = "general",
      .launches = {makeAddLaunch(Operand::argument(0), Operand::argument(1),
                                 ScalarParameter{2})}};
  return {.target = "vulkan",
          .api = Api::Vulkan,
          .kernels = {{signature, {variant}}}};
}

} // namespace weft::test
