// Two-stage least squares, and its tests, from one set of moments.
#pragma once

#include <memory>
#include <vector>

#include "inference/regression.hpp"

namespace gramfit::detail {

/// A regression on combinations of the data's columns.
struct Stage {
  /// On the columns themselves.
  static Stage of(const std::shared_ptr<const Regression>& model) {
    return {model, model->basis, {model->residual(0)}};
  }

  std::shared_ptr<const Regression> model;
  /// Its coordinates, and each target's residual, over the data's [X y].
  Combinations basis;
  std::vector<Combinations> residuals;
};

/// X is [W D Z]: the exogenous regressors, the endogenous ones and the instruments.
class TwoStages {
 public:
  /// `whole` is the regression of y on all of X. Throws `InvalidInput` if the instruments leave
  /// undetermined what least squares would determine.
  TwoStages(std::shared_ptr<const Regression> whole, Index endogenous, Index instruments,
            ThreadPool& pool);

  /// Of D on [W Z].
  [[nodiscard]] const Stage& first() const { return first_; }
  /// Of D on Z, both net of W, for data that has no intercept. It has the first stage's residuals
  /// and its coefficients of Z, in fewer coordinates.
  [[nodiscard]] Stage first_net_of_controls() const;
  /// On W and the first stage's fit to D. Its target is y, less what the first stage's residuals
  /// add through D, so that its residuals are those of the actual regressors.
  [[nodiscard]] const Stage& second() const { return second_; }
  /// Of y on [W D].
  [[nodiscard]] const Regression& least_squares() const { return *least_squares_; }

  /// `absorbed` counts the parameters of any effects that were taken out of the data.
  [[nodiscard]] double sargan(Index absorbed) const;
  [[nodiscard]] Index overidentifying() const {
    return first_.model->rank() - second_.model->rank();
  }
  [[nodiscard]] WaldTest wu_hausman(Index absorbed) const;

 private:
  /// A combination of [X y] plus a constant, and the length of its rounding error.
  struct Column {
    ExtendedVector factors;
    Extended mean;
    double rounding;

    void add(Extended factor, const Column& other);
  };
  using Columns = std::vector<Column>;

  [[nodiscard]] Columns given(Index first, Index count) const;
  [[nodiscard]] std::shared_ptr<const Regression> regress(const Columns& targets,
                                                          const Columns& features) const;
  [[nodiscard]] Stage stage(const Columns& targets, const Columns& features) const;

  std::shared_ptr<const Regression> whole_;
  ThreadPool& pool_;
  /// The centred cross-products of [X y].
  Symmetric products_;
  Columns regressors_;
  Columns instruments_;
  Columns fitted_;
  Stage first_;
  Stage second_;
  std::shared_ptr<const Regression> least_squares_;
};

}  // namespace gramfit::detail
