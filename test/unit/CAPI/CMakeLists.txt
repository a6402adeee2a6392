weft_unit_test(CAPITests RecoveryTest.cpp LINK WeftCAPI WeftMLIR)
