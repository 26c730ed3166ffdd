// The batch kernels of one instruction set. The build compiles this file as it does target.cpp.
#include "kernels/batch_groups.hpp"
#include "kernels/batch_windows.hpp"

namespace gramfit::detail::targets::batch {

extern const BatchKernels GRAMFIT_TARGET;
constinit const BatchKernels GRAMFIT_TARGET = {
    .workspace = workspace,
    .add_rows = add_rows,
    .solve_groups = solve_groups,
    .solve_windows = solve_windows,
    .rebase = rebase,
};

}  // namespace gramfit::detail::targets::batch
