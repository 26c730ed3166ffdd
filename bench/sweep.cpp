// Times one call of the library, for sweep.py, which says how to build this.
// Run as: sweep TASK FILE ROWS COLUMNS. The file holds X and then y, as doubles by column.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <functional>
#include <gramfit/gramfit.hpp>
#include <iostream>
#include <map>
#include <string>
#include <vector>

namespace gf = gramfit;

namespace {

/// As in harness.py: the median, after a call to warm up.
double median_seconds(const std::function<void()>& call) {
  call();
  std::vector<double> times;
  double total = 0;
  while (total < 0.1) {
    const auto start = std::chrono::steady_clock::now();
    call();
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const gf::Index n = std::stoll(argv[3]);
  const gf::Index p = std::stoll(argv[4]);
  std::vector<double> cells(n * (p + 1));
  const auto bytes = static_cast<std::streamsize>(cells.size() * sizeof(double));
  if (!std::ifstream(argv[2], std::ios::binary).read(reinterpret_cast<char*>(cells.data()), bytes))
    return 1;
  const auto rows = [&](gf::Index first, gf::Index count) {
    return gf::Data{gf::strided(&cells[first], count, p, 1, n),
                    gf::column(&cells[n * p + first], count)};
  };
  const gf::Data data = rows(0, n);

  std::vector<std::int32_t> workers(n);
  std::vector<std::int32_t> years(n);
  std::vector<std::int32_t> groups(n);
  for (std::int32_t i = 0; i < n; ++i) {
    workers[i] = i / 10;
    years[i] = i % 10;
    groups[i] = i % 100;
  }
  gf::Options bounded;
  bounded.penalty.positive = true;
  gf::Options grouped{.penalty = gf::Penalty::lasso(0.1)};
  for (gf::Index j = 0; j < p; ++j) grouped.penalty.groups.push_back(j / 5);

  const std::map<std::string, std::function<void()>> tasks{
      {"plain", [&] { gf::fit(data); }},
      {"HC1",
       [&] {
         const gf::Inference inference(gf::Moments::from_data(data));
         std::ignore = inference.summaries(data, gf::Covariance::hc1);
       }},
      {"effects",
       [&] { gf::fit_panel(data, {.factors = {{workers, workers.back() + 1}, {years, 10}}}); }},
      {"instruments", [&] { gf::fit_panel(data, {.endogenous = 1, .instruments = 2}); }},
      {"groups", [&] { gf::fit_groups(data, groups, 100); }},
      {"windows", [&] { gf::fit_rolling(data, {.length = 250}); }},
      {"bounds", [&] { gf::fit(data, bounded); }},
      {"group lasso", [&] { gf::fit(data, grouped); }},
      {"robust", [&] { gf::fit_robust(data); }},
      {"subsets", [&] { gf::best_subset(data, {.max_features = 6}); }},
      {"streams",
       [&] {
         gf::MomentsReader reader;
         gf::Moments total = reader.read(rows(0, n / 10));
         for (int k = 1; k < 10; ++k) total += reader.read(rows(k * (n / 10), n / 10));
         gf::fit(total);
       }},
  };
  std::cout << median_seconds(tasks.at(argv[1])) << '\n';
}
