#include <cmath>
#include <gramfit/gramfit.hpp>
#include <iostream>
#include <vector>

namespace gf = gramfit;

void show(const char* label, const gf::Fit& fit) {
  const gf::Solution& model = fit.targets[0];  // one for each column of y
  std::cout << label << ": intercept " << model.intercept << ", coefficients";
  for (const double value : model.coef) std::cout << ' ' << value;
  std::cout << (model.stop == gf::Stop::max_iter ? " (unfinished)\n" : "\n");
}

int main() {
  std::cout.precision(4);

  // Six rows of two columns. Views point at your data, and never copy it.
  std::vector<double> x{1, 2, 2, -1, 3, 0, 4, 3, 5, 1, 6, -2};
  const std::vector<double> y{1, 3, 2, 5, 4, 9};
  const gf::Data data{gf::row_major(x.data(), 6, 2), gf::column(y)};

  const gf::Fit fit = gf::fit(data);
  show("least squares", fit);
  const std::vector<double> next{7, 0};
  std::cout << "R2 " << fit.targets[0].r2 << ", prediction "
            << gf::predict(gf::row_major(next.data(), 1, 2), fit.targets[0])[0] << '\n';

  show("gradient descent", gf::fit(data, {.solver = gf::Solver::gradient_descent}));
  show("ridge", gf::fit(data, {.penalty = gf::Penalty::ridge(2.5)}));
  show("lasso", gf::fit(data, {.penalty = gf::Penalty::lasso(2)}));

  // Paths and cross-validation supply the alpha.
  const gf::Options lasso{.penalty = gf::Penalty::lasso(0)};
  const gf::Path path = gf::fit_path(data, lasso, {.count = 20});
  std::cout << "path: alpha " << path.alphas.front() << " to " << path.alphas.back() << '\n';
  const gf::Selection best = gf::cross_validate(data, lasso, {.grid = {{0.1, 1, 2}}, .folds = 3});
  std::cout << "cross-validation: alpha " << best.alpha << '\n';

  // Moments add up, so data can come in chunks.
  const auto chunk = [&](gf::Index row) {
    return gf::Moments::from_data({gf::row_major(&x[2 * row], 3, 2), gf::column(&y[row], 3)});
  };
  const gf::Moments moments = chunk(0) + chunk(3);
  show("in chunks", gf::fit(moments));
  const gf::Summary summary = gf::Inference(moments).summaries()[0];
  std::cout << "standard error of the first slope: " << summary.standard_error[1] << '\n';

  x[9] = NAN;
  try {
    gf::fit(data);
  } catch (const gf::BadValue& error) {
    std::cout << "bad cell: row " << error.row << ", column " << error.column << '\n';
  }
}
