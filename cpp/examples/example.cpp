#include <gramfit/gramfit.hpp>
#include <iostream>
#include <vector>

namespace gf = gramfit;

void show(const char* label, const gf::Solution& model) {
  std::cout << label << ": intercept " << model.intercept << ", coefficients";
  for (const double value : model.coef) std::cout << ' ' << value;
  std::cout << ", R2 " << model.r2 << '\n';
}

int main() {
  // Six rows of two columns. Views point at your data, and never copy it.
  const std::vector<double> x{1, 2, 2, -1, 3, 0, 4, 3, 5, 1, 6, -2};
  const std::vector<double> y{1, 3, 2, 5, 4, 9};
  const gf::Data data{gf::row_major(x.data(), 6, 2), gf::column(y)};

  const gf::Solution model = gf::fit(data).targets[0];
  show("least squares", model);
}
