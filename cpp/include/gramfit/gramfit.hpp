// The whole public interface.
#pragma once

#include "gramfit/baselines.hpp"         // IWYU pragma: export
#include "gramfit/bounds.hpp"            // IWYU pragma: export
#include "gramfit/cross_validation.hpp"  // IWYU pragma: export
#include "gramfit/errors.hpp"            // IWYU pragma: export
#include "gramfit/execution.hpp"         // IWYU pragma: export
#include "gramfit/fit.hpp"               // IWYU pragma: export
#include "gramfit/grouping.hpp"          // IWYU pragma: export
#include "gramfit/inference.hpp"         // IWYU pragma: export
#include "gramfit/many_fits.hpp"         // IWYU pragma: export
#include "gramfit/metrics.hpp"           // IWYU pragma: export
#include "gramfit/missing.hpp"           // IWYU pragma: export
#include "gramfit/moments.hpp"           // IWYU pragma: export
#include "gramfit/panel.hpp"             // IWYU pragma: export
#include "gramfit/path.hpp"              // IWYU pragma: export
#include "gramfit/plan.hpp"              // IWYU pragma: export
#include "gramfit/robust.hpp"            // IWYU pragma: export
#include "gramfit/subsets.hpp"           // IWYU pragma: export
#include "gramfit/views.hpp"             // IWYU pragma: export
