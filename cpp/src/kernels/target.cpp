// The kernel table of one instruction set. The build compiles this file once for each, with that
// set's flags and with GRAMFIT_TARGET as its name.
#include "kernels/contract.hpp"
#include "kernels/level_loops.hpp"
#include "kernels/multiply.hpp"
#include "kernels/nonzeros.hpp"
#include "kernels/pack.hpp"
#include "kernels/special.hpp"
#include "kernels/strip_loops.hpp"
#include "kernels/vectors.hpp"

#define GRAMFIT_QUOTE(name) #name
#define GRAMFIT_NAME(name) GRAMFIT_QUOTE(name)

namespace gramfit::detail::targets {

extern const Kernels GRAMFIT_TARGET;
constinit const Kernels GRAMFIT_TARGET = {
    .name = GRAMFIT_NAME(GRAMFIT_TARGET),
    .pack = pack,
    .sqrt_weights = sqrt_weights,
    .transform = transform,
    .lane_norms = lane_norms,
    .multiply = multiply,
    .contract = contract,
    .list_nonzeros = list_nonzeros,
    .multiply_nonzeros = multiply_nonzeros,
    .dot = dot,
    .add_scaled = add_scaled,
    .dot_extended = dot_extended,
    .add_scaled_extended = add_scaled_extended,
    .add_sparse_outer = add_sparse_outer,
    .bidiagonal_norms = bidiagonal_norms,
};

namespace strips {

extern const StripKernels GRAMFIT_TARGET;
constinit const StripKernels GRAMFIT_TARGET = {.multiply = multiply_strips};

}  // namespace strips

namespace levels {

extern const LevelKernels GRAMFIT_TARGET;
constinit const LevelKernels GRAMFIT_TARGET = {
    .lanes = kLanes,
    .pass_rows = level_loops::pass_rows,
    .pass_groups = level_loops::pass_groups,
    .add_symmetric = level_loops::add_symmetric,
    .substitute = level_loops::substitute,
    .dot = level_loops::dot,
    .add_scaled = level_loops::add_scaled,
};

}  // namespace levels
}  // namespace gramfit::detail::targets
