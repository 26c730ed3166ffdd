// Options, fits and predictions.
#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>

#include "convert.hpp"

namespace gramfit::bindings {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 3> kKinds{"none", "ridge", "elastic_net"};
constexpr std::array<std::string_view, 6> kSolvers{"auto", "summation", "cholesky",
                                                   "gd",   "cd",        "cg"};
constexpr std::array<std::string_view, 6> kRoutes{"moments", "working_set", "columns",
                                                  "dual",    "chunks",      "levels"};
constexpr std::array<std::string_view, 2> kPrecisions{"standard", "extended"};

template <class Enum, std::size_t N>
Enum parse(std::string_view name, const std::array<std::string_view, N>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw py::value_error("unknown name " + std::string(name));
  return static_cast<Enum>(found - names.begin());
}

Penalty make_penalty(std::string_view kind, double alpha, double l1_ratio,
                     const std::optional<Doubles>& factors, bool standardize, bool positive) {
  Penalty penalty{parse<Penalty::Kind>(kind, kKinds), alpha, l1_ratio, {}, standardize, positive};
  if (factors) penalty.factors.assign(factors->data(), factors->data() + factors->size());
  return penalty;
}

Penalty with_columns(Penalty penalty, const Doubles& lower, const Doubles& upper,
                     const py::array_t<Index, py::array::c_style | py::array::forcecast>& groups) {
  penalty.lower.assign(lower.data(), lower.data() + lower.size());
  penalty.upper.assign(upper.data(), upper.data() + upper.size());
  penalty.groups.assign(groups.data(), groups.data() + groups.size());
  return penalty;
}

Options make_options(const std::optional<Penalty>& penalty, bool fit_intercept,
                     std::string_view solver, double tol, Index max_iter,
                     std::optional<double> learning_rate,
                     const std::vector<std::pair<Index, Index>>& categories,
                     std::optional<std::string_view> route,
                     std::optional<std::string_view> precision) {
  Options options{penalty.value_or(Penalty{}),
                  fit_intercept,
                  parse<Solver>(solver, kSolvers),
                  {tol, max_iter, learning_rate}};
  for (const auto& [begin, end] : categories) options.categories.push_back({begin, end});
  if (route) options.route = parse<Route>(*route, kRoutes);
  if (precision) options.precision = parse<Precision>(*precision, kPrecisions);
  return options;
}

Fit fit_chunks(const py::function& open_chunks, const Options& options, int threads) {
  const ChunkSource source = [&](const std::function<void(const Data&)>& visit) {
    const GilRetaken held;
    const Owned chunks =
        run_python(PyObject_GetIter, run_python(PyObject_CallNoArgs, open_chunks.ptr()).get());
    while (const Owned chunk = run_python(PyIter_Next, chunks.get())) {
      const Data& data = py::handle(chunk.get()).cast<const HeldData&>().data;
      const GilReleased free;
      visit(data);
    }
  };
  return released(threads, [&](const Execution& how) { return fit_passes(source, options, how); });
}

/// A number for each target, given as an array or as one for all.
class PerTarget {
 public:
  PerTarget(const py::object& given, Index targets) {
    if (!PyFloat_Check(given.ptr())) {
      const auto array = py::cast<Doubles>(given);
      many_.assign(array.data(), array.data() + array.size());
    } else if (targets > 1) {
      many_.assign(targets, PyFloat_AsDouble(given.ptr()));
    } else {
      one_ = PyFloat_AsDouble(given.ptr());
    }
  }

  [[nodiscard]] std::span<const double> values() const {
    return one_ ? std::span(&*one_, 1) : many_;
  }

 private:
  /// Spares the usual case an allocation, which a prediction for one row would feel.
  std::optional<double> one_;
  std::vector<double> many_;
};

/// The predictions, or the residuals if `y` is given.
py::array evaluate(const py::object& x, const std::optional<DenseView>& y, const Doubles& coef,
                   const py::object& intercept, const py::object& correction, int threads) {
  const MatrixView view = to_matrix(x);
  const Index targets = coef.ndim() == 1 ? 1 : coef.shape(0);
  const PerTarget intercepts(intercept, targets);
  const PerTarget corrections(correction, targets);
  const Predictor model(to_span(coef), intercepts.values(), corrections.values());
  auto out = coef.ndim() == 1 ? Doubles(view.rows()) : Doubles({view.rows(), targets});
  const std::span<double> cells(out.mutable_data(), out.size());
  const auto work = [&](const Execution& execution) {
    y ? residuals(view, *y, model, cells, execution) : predict(view, model, cells, execution);
  };
  // Giving up the GIL costs more than a small prediction takes.
  view.rows() * coef.size() < 10'000 ? work({threads}) : released(threads, work);
  return out;
}

/// The coefficients, six numbers and the rank: of the one target if `flat`, or else arrays of them.
py::tuple estimates(const Fit& fit, bool flat) {
  const Solution& first = fit.targets.front();
  if (flat) {
    return py::make_tuple(to_array(first.coef), first.intercept, first.correction, first.r2,
                          first.adjusted_r2, first.rss, first.tss, first.rank);
  }
  const Index targets = std::ssize(fit.targets);
  const auto each = [&]<class T>(T Solution::* member) {
    py::array_t<T> values(targets);
    std::ranges::transform(fit.targets, values.mutable_data(), member);
    return values;
  };
  Doubles coef({targets, static_cast<Index>(first.coef.size())});
  for (double* out = coef.mutable_data(); const Solution& model : fit.targets) {
    out = std::ranges::copy(model.coef, out).out;
  }
  return py::make_tuple(coef, each(&Solution::intercept), each(&Solution::correction),
                        each(&Solution::r2), each(&Solution::adjusted_r2), each(&Solution::rss),
                        each(&Solution::tss), each(&Solution::rank));
}

/// As plain values, which pickle.
Domain to_domain(const py::dict& record) {
  const auto factors = record["factors"].cast<Doubles>();
  const auto number = [&](const char* name) { return record[name].cast<double>(); };
  Domain domain{{factors.data(), factors.data() + factors.size()},
                number("offset"),
                number("correction"),
                number("tolerance"),
                number("size"),
                {}};
  using Entry = std::tuple<Index, double, std::vector<double>>;
  for (const auto& [column, limit, combination] : record["faint"].cast<std::vector<Entry>>()) {
    domain.faint.push_back({column, limit, combination});
  }
  return domain;
}

}  // namespace

py::object to_record(const std::optional<Domain>& domain) {
  if (!domain) return py::none();
  py::list faint;
  for (const auto& [column, limit, factors] : domain->faint) {
    faint.append(py::make_tuple(column, limit, factors));
  }
  return py::dict("factors"_a = to_array(domain->factors), "offset"_a = domain->offset,
                  "correction"_a = domain->correction, "tolerance"_a = domain->tolerance,
                  "size"_a = domain->size, "faint"_a = faint);
}

void bind_fit(py::module_& module) {
  using namespace py::literals;
  py::class_<Penalty>(module, "Penalty")
      .def(py::init(&make_penalty))
      .def("with_columns", &with_columns);
  py::class_<Options>(module, "Options")
      .def(py::init(&make_options), "penalty"_a, "fit_intercept"_a, "solver"_a, "tol"_a,
           "max_iter"_a, "learning_rate"_a, "categories"_a = py::tuple(), "route"_a = py::none(),
           "precision"_a = py::none());
  py::class_<Plan>(module, "Plan")
      .def_property_readonly("route",
                             [](const Plan& p) { return kRoutes.at(static_cast<int>(p.route)); })
      .def_property_readonly("solver",
                             [](const Plan& p) { return kSolvers.at(static_cast<int>(p.solver)); })
      .def_property_readonly(
          "precision", [](const Plan& p) { return kPrecisions.at(static_cast<int>(p.precision)); });
  module.def("adjusted_r2", [](double r2, Index rows, Index predictors) {
    return adjusted_r2(r2, rows - 1, rows - predictors - 1);
  });

  py::class_<Solution>(module, "Solution")
      .def_property_readonly("coef", as_array(&Solution::coef))
      .def_readonly("intercept", &Solution::intercept)
      .def_readonly("correction", &Solution::correction)
      .def_readonly("rss", &Solution::rss)
      .def_readonly("tss", &Solution::tss)
      .def_readonly("r2", &Solution::r2)
      .def_readonly("adjusted_r2", &Solution::adjusted_r2)
      .def_readonly("rank", &Solution::rank)
      .def_property_readonly("converged",
                             [](const Solution& s) { return s.stop != Stop::max_iter; })
      .def_readonly("iterations", &Solution::iterations)
      .def_readonly("accuracy", &Solution::accuracy)
      .def_readonly("dual_gap", &Solution::dual_gap)
      .def_property_readonly("cost_history", as_array(&Solution::cost_history));

  py::class_<Fit>(module, "Fit")
      .def_readonly("targets", &Fit::targets)
      .def("estimates", &estimates)
      .def_property_readonly("unconverged",
                             [](const Fit& f) {
                               const auto found =
                                   std::ranges::find(f.targets, Stop::max_iter, &Solution::stop);
                               return found == f.targets.end() ? nullptr : &*found;
                             })
      .def_readonly("rows", &Fit::rows)
      .def_property_readonly("solver",
                             [](const Fit& f) { return kSolvers.at(static_cast<int>(f.solver)); })
      .def_readonly("plan", &Fit::plan)
      .def_property_readonly("plan_names",  // in one call, which a small fit notices
                             [](const Fit& f) {
                               return std::tuple(
                                   kRoutes.at(static_cast<int>(f.plan.route)),
                                   kSolvers.at(static_cast<int>(f.plan.solver)),
                                   kPrecisions.at(static_cast<int>(f.plan.precision)));
                             })
      .def_readonly("collinear", &Fit::collinear)
      .def_readonly("centred", &Fit::centred)
      .def_property_readonly("domain", [](const Fit& f) { return to_record(f.domain); })
      .def_property_readonly("moments", [](const Fit& f) { return f.moments; });

  module.def("fit", [](const HeldData& held, const Options& options, int threads) {
    return released(threads, [&](const Execution& how) { return fit(held.data, options, how); });
  });
  module.def("fit_moments", [](const Moments& moments, const Options& options, int threads) {
    return released(threads, [&](const Execution& how) { return fit(moments, options, how); });
  });
  module.def("fit_passes", &fit_chunks);
  module.def("fit_line", [](const py::object& x, const py::object& y) {
    const DenseView xs = to_dense(x);
    const DenseView ys = to_dense(y);
    const Line line = released(0, [&](const Execution& how) { return fit_line(xs, ys, how); });
    return py::make_tuple(line.slope, line.intercept, line.r2);
  });
  module.def("predict", [](const py::object& x, const Doubles& coef, const py::object& intercept,
                           const py::object& correction, int threads) {
    return evaluate(x, std::nullopt, coef, intercept, correction, threads);
  });
  module.def("undetermined_rows", [](const py::object& x, const py::dict& record, int threads) {
    const MatrixView view = to_matrix(x);
    const Domain domain = to_domain(record);
    return to_array(released(
        threads, [&](const Execution& how) { return undetermined_rows(view, domain, how); }));
  });
  module.def("residuals",
             [](const py::object& x, const py::object& y, const Doubles& coef,
                const py::object& intercept, const py::object& correction, int threads) {
               return evaluate(x, to_dense(y), coef, intercept, correction, threads);
             });
}

}  // namespace gramfit::bindings
