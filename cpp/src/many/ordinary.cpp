#include "many/ordinary.hpp"

#include <algorithm>
#include <cmath>

#include "data/rounding.hpp"
#include "fit/solve.hpp"
#include "gramfit/inference.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {
namespace {

/// A bound alone does not settle what the data leaves open, but its solver does not look for that.
void find_dependences(Fit& fit, const Options& options, ThreadPool& pool) {
  if (is_penalised(options.penalty) || is_least_squares(options.penalty) || !fit.moments) return;
  Fit unbounded = solve(fit.moments->sums(), {.fit_intercept = options.fit_intercept}, pool);
  fit.collinear = std::move(unbounded.collinear);
  fit.domain = std::move(unbounded.domain);
}

bool has_large_integers(const Fit& fit) {
  for (Index j = 0; fit.moments && j < fit.moments->features(); ++j) {
    const MomentsData& sums = *fit.moments->sums();
    if (sums.epsilon[j] == kExact && std::abs(sums.mean.high[j]) >= kLarge) return true;
  }
  return false;
}

}  // namespace

// The numbers are two linear forms, each of p factors and a double-double constant, and then how
// far from zero the second may be.
std::vector<double> Equation::of(const Solution& model, const std::optional<Domain>& domain) {
  std::vector<double> numbers = model.coef;
  numbers.insert(numbers.end(), {model.intercept, model.correction});
  if (domain && !domain->factors.empty()) {
    numbers.insert(numbers.end(), domain->factors.begin(), domain->factors.end());
    numbers.insert(numbers.end(), {domain->offset, domain->correction, domain->tolerance});
  }
  numbers.resize(size(std::ssize(model.coef)));
  return numbers;
}

double Equation::operator()(const ExtendedVector& row) const {
  const Index p = row.size();
  const auto form = [&](const double* factors) {
    Extended sum = Extended::sum(factors[p], factors[p + 1]);
    for (Index j = 0; j < p; ++j) sum += row[j] * factors[j];
    return sum.high;
  };
  return std::abs(form(&numbers_[p + 2])) <= numbers_.back() ? form(numbers_.data()) : kUnknown;
}

Outcome record_fit(const Request& request, const std::function<Fit()>& solve,
                   const BatchResults& results, Index at, ThreadPool& pool) {
  request.blank(results, at);
  results.verdict[at] = Verdict::partial;
  Fit fit;
  try {
    fit = solve();
  } catch (const BadValue&) {
    throw;
  } catch (const InvalidInput&) {  // the options are valid, so these rows defeat the solver
    return {};
  }
  find_dependences(fit, request.options, pool);
  Solution& model = fit.targets.front();
  const bool exact = has_large_integers(fit);
  if (!exact) model.correction = 0;  // which suits rows near the mean, and a spike moves that
  Outcome outcome{Equation::of(model, fit.domain), model.stop != Stop::max_iter, exact};

  const Index p = request.features;
  const bool related = fit.domain && !fit.domain->factors.empty();
  std::vector<bool> open(p);
  for (Index j = 0; related && j < p; ++j) open[j] = fit.domain->factors[j] != 0;
  for (const Index j : fit.collinear) open[j] = true;
  // The intercept is the prediction for a row of zeros.
  const bool has_intercept = !request.options.fit_intercept ||
                             (related ? !std::isnan(Equation(outcome.equation)(ExtendedVector(p)))
                                      : fit.collinear.empty());
  for (Index j = 0; j < p; ++j) {
    if (!open[j]) results.coef[j * results.stride + at] = model.coef[j];
  }
  if (has_intercept) results.intercept[at] = model.intercept;
  results.r2[at] = model.r2;
  if (std::ranges::count(open, true) == 0) results.verdict[at] = Verdict::complete;

  if (request.standard_errors && fit.moments) {
    const Inference inference(*fit.moments, request.options.fit_intercept, {.threads = 1});
    const std::vector<double> errors = inference.summaries().front().standard_error;
    for (Index term = request.options.fit_intercept && !has_intercept ? 1 : 0;
         term < request.terms(); ++term) {
      results.standard_error[term * results.stride + at] = errors[term];
    }
  }
  return outcome;
}

}  // namespace gramfit::detail
