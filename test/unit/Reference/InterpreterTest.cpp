// Memory, control flow and refusals.

#include "Harness.h"

namespace weft::reference {
namespace {

using enum ElementType;
using Values = std::vector<double>;

/// `body` makes a 2x4 tile `%r` from `%x`, which is 3x4 and holds 1 to 12.
std::string getSource(const std::string &body) {
  return R"(
    !x = memref<?x?xi32>
    !view = memref<?x?xi32, #tile.window<2>>
    !row = memref<?xi32, #tile.window<1>>
    !t = tensor<2x4xi32>
    tile.kernel @f(%x: !x, %out: !x) {
      %minus1 = arith.constant -1 : index
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %pad = arith.constant -7 : i32
      )" +
         body + R"(
      tile.store %r, %out[%c0, %c0] : !t, !x
    })";
}

TestKernel makeKernel(const std::string &body, Shape outputShape = {2, 4}) {
  return {getSource(body),
          {{I32, {3, 4}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}},
           {I32, std::move(outputShape)}}};
}

Values evaluate(const std::string &body) {
  TestKernel kernel = makeKernel(body);
  Values result = kernel.run().values();
  EXPECT_TRUE(kernel.accepts(result));
  return result;
}

TEST(Interpreter, LoadsPadOutsideTheSource) {
  EXPECT_EQ(evaluate("%r = tile.load %x[%c2, %minus1] padding %pad : !x -> !t"),
            (Values{-7, 9, 10, 11, -7, -7, -7, -7}));
  EXPECT_EQ(evaluate(R"(%far = arith.constant 0x7FFFFFFFFFFFFFFF : index
                        %r = tile.load %x[%c0, %far] : !x -> !t)"),
            Values(8, 0));
}

TEST(Interpreter, ViewsClampToTheirParent) {
  EXPECT_EQ(
      evaluate(R"(%v = tile.view %x[%minus1 for %c2, %c2 for %c3] : !x -> !view
                        %r = tile.load %v[%c0, %c0] : !view -> !t)"),
      (Values{3, 4, 0, 0, 0, 0, 0, 0}));
  EXPECT_EQ(evaluate(R"(%v = tile.view %x[:, :] order [1, 0] : !x -> !view
                        %r = tile.load %v[%c1, %c0] : !view -> !t)"),
            (Values{2, 6, 10, 0, 3, 7, 11, 0}));
  std::string row = R"(%v = tile.view %x[ROW, :] : !x -> !row
                       %t = tile.load %v[%c0] padding %pad : !row -> tensor<2xi32>
                       %r = tile.broadcast %t : tensor<2xi32> -> !t)";
  EXPECT_EQ(evaluate(substitute(row, {{"ROW", "%c1"}})),
            (Values{5, 5, 6, 6, 5, 5, 6, 6}));
  EXPECT_EQ(evaluate(substitute(row, {{"ROW", "%c3"}})), Values(8, -7));
}

TEST(Interpreter, Transposes) {
  EXPECT_EQ(evaluate(R"(%t = tile.load %x[%c0, %c0] : !x -> tensor<4x2xi32>
                        %r = tile.transpose %t order [1, 0] : tensor<4x2xi32> -> !t)"),
            (Values{1, 5, 9, 0, 2, 6, 10, 0}));
}

TEST(Interpreter, NestedLayoutsTakeAnAxisForEachMode) {
  std::string source = R"(
    !x = memref<?xi32, #tile.layout<((2,?)):((?,?))>>
    tile.kernel @f(%x: !x, %out: memref<5xi32>) {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %t = tile.load %x[%c2] : !x -> tensor<5xi32>
      tile.store %t, %out[%c0] : tensor<5xi32>, memref<5xi32>
    })";
  HostArray x(I32, {3, 2}, {1, 2, 3, 4, 5, 6}), out(I32, {5});
  Array columnMajor = x.view();
  columnMajor.strides = {1, 3};
  Result<ReferenceKernel> kernel = ReferenceKernel::load(source);
  ASSERT_TRUE(kernel) << kernel.error().message;
  ASSERT_TRUE(kernel->run(std::vector<CallArgument>{columnMajor, out.view()}));
  EXPECT_EQ(out.values(), (Values{2, 5, 3, 6, 0}));
}

TEST(Interpreter, LoopsPermuteTheirValues) {
  EXPECT_EQ(evaluate(R"(
    %a = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8]]> : !t
    %b = tensor.splat %pad : !t
    %s, %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %b) -> (!t, !t) {
      scf.yield %q, %p : !t, !t
    })"),
            (Values{1, 2, 3, 4, 5, 6, 7, 8}));
}

TEST(Interpreter, WhileEndsOnData) {
  EXPECT_EQ(evaluate(R"(
    %six = arith.constant 6 : i32
    %row = scf.while (%i = %c0) : (index) -> index {
      %e = tile.load %x[%i, %c1] : !x -> i32
      %more = arith.cmpi slt, %e, %six : i32
      scf.condition(%more) %i : index
    } do {
    ^body(%i: index):
      %next = arith.addi %i, %c1 : index
      scf.yield %next : index
    }
    %r = tile.load %x[%row, %c0] : !x -> !t)"),
            (Values{5, 6, 7, 8, 9, 10, 11, 12}));
}

TEST(Interpreter, LoadsSeeEarlierStores) {
  EXPECT_EQ(evaluate(R"(%t = tile.load %x[%c0, %c0] : !x -> !t
                        tile.store %t, %out[%c0, %c1] : !t, !x
                        %r = tile.load %out[%c0, %c0] : !x -> !t)"),
            (Values{0, 1, 2, 3, 0, 5, 6, 7}));
}

TEST(Interpreter, InPlaceArgumentsAreOneArray) {
  Result<ReferenceKernel> kernel = ReferenceKernel::load(R"(
    tile.kernel @f(%x: memref<1xi32>, %y: memref<1xi32> {tile.in_place = 0}) {
      %c0 = arith.constant 0 : index
      %seven = arith.constant 7 : i32
      tile.store %seven, %y[%c0] : i32, memref<1xi32>
      %t = tile.load %x[%c0] : memref<1xi32> -> i32
      %r = arith.addi %t, %t : i32
      tile.store %r, %y[%c0] : i32, memref<1xi32>
    })");
  ASSERT_TRUE(kernel) << kernel.error().message;
  HostArray array(I32, {1}, {1}), copy(I32, {1}, {1});
  std::vector<CallArgument> before = {copy.view(), copy.view()},
                            after = {array.view(), array.view()};
  ASSERT_TRUE(kernel->run(after));
  EXPECT_EQ(array.get(0), 14);
  EXPECT_TRUE(kernel->check(before, after));
}

TEST(Interpreter, CatchesAStoreThatTheKernelDoesNotMake) {
  TestKernel kernel =
      makeKernel("%r = tile.load %x[%c0, %c0] : !x -> !t", {2, 5});
  HostArray output = kernel.run();
  output.set(9, 3);
  EXPECT_TRUE(
      mentions(kernel.check(output),
               "at [1, 4]: the kernel stores nothing there, but 0 became 3"));
}

TEST(Interpreter, PacksFourBitElements) {
  HostArray codes(I4, {16});
  for (int i = 0; i < 16; ++i)
    codes.set(i, i);
  EXPECT_EQ(codes.storage[0], 0xFEDCBA9876543210);
  EXPECT_EQ(codes.get(7), 7);
  EXPECT_EQ(codes.get(8), -8);
  EXPECT_EQ(codes.get(15), -1);
}

TEST(Interpreter, AnUndefinedResultMattersOnlyWhereItIsStored) {
  TestKernel kernel = makeKernel(R"(%t = tile.load %x[%c2, %c0] : !x -> !t
                                    %r = arith.divsi %t, %t : !t)",
                                 {1, 4});
  EXPECT_TRUE(kernel.accepts({1, 1, 1, 1}));
}

std::string getRefusal(const std::string &body) {
  return makeKernel(body + "\n%r = tensor.splat %pad : !t")
      .check({I32, {2, 4}});
}

TEST(Interpreter, RefusesWithTheCause) {
  EXPECT_TRUE(mentions(getRefusal("%t = tensor.empty() : !t"),
                       "source:13:12: 'tensor.empty' op is not one that the "
                       "CPU reference runs"));
  EXPECT_TRUE(mentions(getRefusal("%w = arith.extsi %pad : i32 to i128"),
                       "no values of type 'i128'"));
  EXPECT_TRUE(
      mentions(getRefusal("%w = tensor.splat %pad : tensor<99999x99999xi32>"),
               "static tiles of 1 to"));
  EXPECT_TRUE(mentions(getRefusal("%w = %x"), "source:13:"));
  EXPECT_TRUE(mentions(getRefusal("%s = arith.subi %c1, %c1 : index\nscf.for "
                                  "%i = %c0 to %c1 step %s {}"),
                       "has the step 0"));
  EXPECT_TRUE(mentions(getRefusal("%no = arith.cmpi eq, %c0, %c1 : "
                                  "index\ncf.assert %no, \"too small\""),
                       "too small"));
  EXPECT_TRUE(
      mentions(makeKernel("%r = tensor.splat %pad : !t").check({I32, {2, 3}}),
               "another type, shape"));
}

TEST(Interpreter, FindsKernelsByName) {
  std::string source = "tile.kernel @f() {}\ntile.kernel @g() {}";
  EXPECT_EQ(ReferenceKernel::load(source, "g")->getSignature().name, "g");
  EXPECT_TRUE(mentions(ReferenceKernel::load(source).error().message,
                       "choose one of 'f', 'g'"));
  EXPECT_TRUE(mentions(ReferenceKernel::load(source, "h").error().message,
                       "no kernel 'h'"));
}

} // namespace
} // namespace weft::reference
