/* The functions that layoutbench times, each with the cases that it is written for.
 * Call your own kernel in place of the loops. layoutbench.h has the other forms. */
#include "layoutbench.h"

LAYOUTBENCH_FUNCTION("mine", "reorder f32 {64..256*2}x256 ab ba", float, float) {
    for (uint64_t row = 0; row < dims[0]; row++)
        for (uint64_t column = 0; column < dims[1]; column++)
            dst[column * dims[0] + row] = src[row * dims[1] + column];
}
