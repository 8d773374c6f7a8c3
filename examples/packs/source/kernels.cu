// The library's own header is all that is needed: each instantiation is made when the program asks
// for it.
#include "elementwise.cuh"
