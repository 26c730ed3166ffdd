// Fitting a whole range of penalty strengths, each from the solution at the one before.
#pragma once

#include <vector>

#include "gramfit/fit.hpp"

namespace gramfit {

/// The alphas to try.
struct Grid {
  /// If empty, `count` alphas evenly spaced in their logarithm. For the elastic net they run from
  /// the least alpha that leaves out every penalised column, down to `eps` times that. For ridge
  /// they run from next to no fit to next to no penalty.
  std::vector<double> alphas = {};
  Index count = 100;
  double eps = 1e-3;
};

/// How an iterative solver fared at its worst, over many fits.
struct Convergence {
  Stop stop = Stop::converged;
  Index iterations = 0;
  double accuracy = 0;
};

struct Path {
  /// From the largest down.
  std::vector<double> alphas;
  /// For each target, for each alpha, a row of one coefficient for each feature.
  std::vector<double> coefs;
  /// For each target, for each alpha.
  std::vector<double> intercepts;
  Convergence convergence;
};

/// By coordinate descent. The grid takes the place of the penalty's own alpha.
Path fit_path(const Data& data, const Options& options = {Penalty::lasso(0)}, const Grid& grid = {},
              const Execution& execution = {});
Path fit_path(const Moments& moments, const Options& options = {Penalty::lasso(0)},
              const Grid& grid = {}, const Execution& execution = {});

}  // namespace gramfit
