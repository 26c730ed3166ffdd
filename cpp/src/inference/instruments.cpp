#include "inference/instruments.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/rounding.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void TwoStages::Column::add(Extended factor, const Column& other) {
  factors.add(factor, other.factors);
  mean += factor * other.mean;
  rounding = std::hypot(rounding, factor.high * other.rounding);
}

TwoStages::TwoStages(std::shared_ptr<const Regression> whole, Index endogenous, Index instruments,
                     ThreadPool& pool)
    : whole_(std::move(whole)), pool_(pool), products_(whole_->sums->features() + 1) {
  const MomentsData& sums = *whole_->centred;
  const Index p = sums.features();
  products_.cells.add(0, Symmetric::start(p), 1.0, sums.xx.row(0));
  products_.cells.add(Symmetric::start(p), p, 1.0, sums.xy[0].from(0));
  products_.set(p, p, sums.yy[0]);

  const Index exogenous = p - endogenous - instruments;
  const Columns controls = given(0, exogenous);
  const Columns actual = given(exogenous, endogenous);
  const Columns y = given(p, 1);
  regressors_ = joined(controls, actual);
  instruments_ = joined(controls, given(p - instruments, instruments));
  first_ = stage(actual, instruments_);
  for (Index d = 0; d < endogenous; ++d) {
    Column& fit = fitted_.emplace_back(Column{ExtendedVector(p + 1), 0.0, actual[d].rounding});
    for (Index j = 0; j < std::ssize(instruments_); ++j) {
      fit.add(first_.model->coefs[d][j], instruments_[j]);
    }
    if (whole_->intercept) fit.mean = actual[d].mean;
  }

  const Columns projected = joined(controls, fitted_);
  const auto solved = regress(y, projected);
  least_squares_ = regress(y, regressors_);
  if (solved->rank() < least_squares_->rank()) {
    refuse(
        "the instruments do not identify the endogenous regressors: beyond the other columns "
        "and any effects, they explain ",
        endogenous == 1 ? "none of it" : "too few independent parts of them",
        Remedy{"Add an instrument that varies apart from those"});
  }
  Columns target = y;
  for (Index d = 0; d < endogenous; ++d) {
    target[0].add(solved->coefs[0][exogenous + d], fitted_[d]);
    target[0].add(-solved->coefs[0][exogenous + d], actual[d]);
  }
  second_ = stage(target, projected);
}

TwoStages::Columns TwoStages::given(Index first, Index count) const {
  Columns columns;
  for (Index j = first; j < first + count; ++j) {
    const double rounding = whole_->sums.rounding(j) + kLastDigit * std::sqrt(products_(j, j).high);
    columns.push_back({ExtendedVector(products_.size), whole_->centred->mean[j], rounding});
    columns.back().factors.set(j, 1.0);
  }
  return columns;
}

std::shared_ptr<const Regression> TwoStages::regress(const Columns& targets,
                                                     const Columns& features) const {
  const Index p = std::ssize(features);
  const Columns all = joined(features, targets);
  auto sums = std::make_shared<MomentsData>(p, std::ssize(targets));
  sums->rows = whole_->centred->rows;
  sums->weight = whole_->centred->weight;
  sums->log_weight = whole_->centred->log_weight;
  std::vector<double> rounding;
  for (Index i = 0; i < std::ssize(all); ++i) {
    pool_.poll();
    sums->mean.set(i, all[i].mean);
    rounding.push_back(all[i].rounding);
    const ExtendedVector cross = products_ * all[i].factors;
    const Extended square = dot(cross, all[i].factors);
    const Extended own = square.high > 0 ? square : 0.0;
    i < p ? sums->xx.set(i, i, own) : sums->yy.set(i - p, own);
    for (Index j = 0; j < std::min(i, p); ++j) {
      const Extended product = dot(cross, all[j].factors);
      i < p ? sums->xx.set(i, j, product) : sums->xy[i - p].set(j, product);
    }
  }
  return std::make_shared<Regression>(sums, whole_->intercept, pool_, std::move(rounding));
}

Stage TwoStages::stage(const Columns& targets, const Columns& features) const {
  Stage result{regress(targets, features)};
  const Regression& model = *result.model;
  const Columns all = joined(features, targets);
  const auto expanded = [&](const ExtendedVector& combination) {
    ExtendedVector factors(products_.size);
    for (Index j = 0; j < combination.size(); ++j) factors.add(combination[j], all[j].factors);
    return factors;
  };
  for (Index i = 0; i < model.rank(); ++i) {
    result.basis.add(expanded(model.basis[i]), 1, *whole_->sums);
  }
  for (Index t = 0; t < std::ssize(targets); ++t) {
    result.residuals.emplace_back().add(expanded(model.residual(t)[0]), std::sqrt(model.rss[t]),
                                        *whole_->sums);
  }
  return result;
}

Stage TwoStages::first_net_of_controls() const {
  const Index endogenous = std::ssize(fitted_);
  const Index exogenous = std::ssize(regressors_) - endogenous;
  if (exogenous == 0) return first_;
  const Columns controls = given(0, exogenous);
  Columns net = given(exogenous, products_.size - 1 - exogenous);
  const auto model = regress(net, controls);
  for (Index k = 0; k < std::ssize(net); ++k) {
    for (Index j = 0; j < exogenous; ++j) net[k].add(-model->coefs[k][j], controls[j]);
  }
  const auto instruments = net.begin() + endogenous;
  return stage({net.begin(), instruments}, {instruments, net.end()});
}

double TwoStages::sargan(Index absorbed) const {
  if (overidentifying() == 0 || second_.model->is_exact(0)) return kNaN;
  const ExtendedVector& factors = second_.residuals[0][0];
  const Extended mean = whole_->intercept ? 0.0 : dot(factors, whole_->centred->mean);
  const auto model = regress({{factors, mean, 0}}, instruments_);
  const double explained = std::max(dot(model->coefs[0], model->sums->xy[0]).high, 0.0);
  return static_cast<double>(model->sums->rows - absorbed) * (explained / second_.model->rss[0]);
}

WaldTest TwoStages::wu_hausman(Index absorbed) const {
  const auto model = regress(given(products_.size - 1, 1), joined(regressors_, fitted_));
  WaldTest test{.df_num = model->rank() - least_squares_->rank(),
                .df_den = std::max<Index>(model->sums->rows - model->dimension() - absorbed, 0)};
  if (test.df_num <= 0 || test.df_den == 0 || model->is_exact(0)) {
    test.obstacle = test.df_num <= 0 ? Obstacle::collinear : Obstacle::exact;
    return test;
  }
  // The coordinates that the fits add come last.
  test.sum_of_squares = 0;
  for (Index i = least_squares_->rank(); i < model->rank(); ++i) {
    test.sum_of_squares += std::pow(dot(model->basis[i], model->sums->xy[0]).high, 2);
  }
  test.f = test.sum_of_squares / static_cast<double>(test.df_num) /
           (model->rss[0] / static_cast<double>(test.df_den));
  return test;
}

}  // namespace gramfit::detail
