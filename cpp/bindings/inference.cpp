// Standard errors and diagnostics.
#include "convert.hpp"

namespace gramfit::bindings {
namespace {

using Marks = py::array_t<bool, py::array::c_style | py::array::forcecast>;

/// An array that takes over a vector's memory.
py::array_t<double> adopt(std::vector<double>&& values) {
  auto kept = std::make_unique<std::vector<double>>(std::move(values));
  const py::capsule owner(kept.get(),
                          [](void* held) { delete static_cast<std::vector<double>*>(held); });
  const auto* cells = kept.release();
  return py::array_t<double>(std::ssize(*cells), cells->data(), owner);
}

void bind_summary(py::module_& module) {
  py::enum_<Covariance>(module, "Covariance")
      .value("classical", Covariance::classical)
      .value("HC0", Covariance::hc0)
      .value("HC1", Covariance::hc1)
      .value("HC2", Covariance::hc2)
      .value("HC3", Covariance::hc3)
      .value("cluster", Covariance::cluster)
      .value("HAC", Covariance::hac)
      .value("DK", Covariance::dk);

  py::enum_<Obstacle>(module, "Obstacle")
      .value("none", Obstacle::none)
      .value("collinear", Obstacle::collinear)
      .value("constant", Obstacle::constant)
      .value("single_row", Obstacle::single_row)
      .value("single_cluster", Obstacle::single_cluster)
      .value("singular", Obstacle::singular)
      .value("few_clusters", Obstacle::few_clusters)
      .value("exact", Obstacle::exact);

  py::class_<Summary>(module, "Summary")
      .def_property_readonly("coef", as_array(&Summary::coef))
      .def_property_readonly("stderr", as_array(&Summary::standard_error))
      .def_property_readonly("t", as_array(&Summary::t))
      .def_readonly("obstacles", &Summary::obstacles)
      .def_readonly("fragile", &Summary::fragile)
      .def_readonly("n_rows", &Summary::rows)
      .def_readonly("df_model", &Summary::df_model)
      .def_readonly("df_resid", &Summary::df_resid)
      .def_readonly("df_test", &Summary::df_test)
      .def_readonly("rss", &Summary::rss)
      .def_readonly("ess", &Summary::ess)
      .def_readonly("tss", &Summary::tss)
      .def_readonly("sigma", &Summary::sigma)
      .def_readonly("r2", &Summary::r2)
      .def_readonly("adjusted_r2", &Summary::adjusted_r2)
      .def_readonly("f", &Summary::f)
      .def_readonly("log_likelihood", &Summary::log_likelihood)
      .def_readonly("aic", &Summary::aic)
      .def_readonly("bic", &Summary::bic)
      .def_readonly("centred", &Summary::centred)
      .def_readonly("exact", &Summary::exact)
      .def_property_readonly("estimates", [](const Summary& self) { return self.estimates; })
      .def_readonly("clusters", &Summary::clusters)
      .def_readonly("periods", &Summary::periods)
      .def_readonly("lags", &Summary::lags)
      .def_readonly("clipped", &Summary::clipped)
      .def_readonly("exposes_row", &Summary::exposes_row);
}

/// Calls `visit(name, field)` on each field of a record.
template <class Record, class Visit>
void each_field(Record& record, const Visit& visit) {
  visit("dimension", record.dimension);
  visit("coef", record.coef);
  visit("stderr", record.standard_error);
  visit("loadings", record.loadings);
  visit("middle", record.middle);
  visit("noise", record.noise);
  visit("scale", record.scale);
  visit("undetermined", record.undetermined);
  visit("tolerance", record.tolerance);
  visit("unsupported", record.unsupported);
  visit("clustered", record.clustered);
  visit("exact", record.exact);
  visit("df", record.df);
  visit("most_restrictions", record.most_restrictions);
}

void bind_estimates(py::module_& module) {
  py::class_<WaldTest>(module, "WaldTest")
      .def_readonly("f", &WaldTest::f)
      .def_readonly("df_num", &WaldTest::df_num)
      .def_readonly("df_den", &WaldTest::df_den)
      .def_readonly("estimate", &WaldTest::estimate)
      .def_readonly("stderr", &WaldTest::standard_error)
      .def_readonly("sum_sq", &WaldTest::sum_of_squares)
      .def_readonly("obstacle", &WaldTest::obstacle);

  using Equation = std::pair<decltype(Restriction::factors), double>;
  py::class_<Estimates>(module, "Estimates")
      .def(py::init([](const py::dict& fields) {
        EstimatesRecord record;
        each_field(record, [&]<class T>(const char* name, T& field) {
          field = fields[name].template cast<T>();
        });
        return Estimates(record);
      }))
      .def("__deepcopy__", [](const py::object& self, const py::dict& /*memo*/) { return self; })
      .def("record",
           [](const Estimates& self) {
             EstimatesRecord record = self.record();
             py::dict fields;
             each_field(record, [&]<class T>(const char* name, T& field) {
               if constexpr (std::is_arithmetic_v<T>) {
                 fields[name] = field;
               } else {
                 fields[name] = adopt(std::move(field));
               }
             });
             return fields;
           })
      .def("covariance",
           [](const Estimates& self, int threads) {
             return adopt(released(threads, [&](const auto& how) { return self.covariance(how); }));
           })
      .def("test", [](const Estimates& self, const std::vector<Equation>& equations,
                      std::vector<Index> zero, std::vector<Index> given, int threads) {
        Hypothesis hypothesis{{}, std::move(zero), std::move(given)};
        for (const auto& [factors, value] : equations) {
          hypothesis.restrictions.push_back({factors, value});
        }
        return released(threads, [&](const auto& how) { return self.test(hypothesis, how); });
      });

  py::class_<ErrorModel>(module, "ErrorModel")
      .def(py::init([](Covariance covariance, const py::tuple& groups, const py::object& time,
                       std::optional<Index> lags) {
             ErrorModel errors{.covariance = covariance, .lags = lags};
             for (const py::handle ids : groups) errors.groups.push_back(to_dense(ids));
             if (!time.is_none()) errors.time = to_dense(time);
             return errors;
           }),
           py::keep_alive<1, 3>(), py::keep_alive<1, 4>());
}

void bind_model(py::module_& module) {
  py::class_<Inference>(module, "Inference")
      .def(py::init([](const Moments& moments, bool fit_intercept, int threads) {
        return released(threads,
                        [&](const auto& how) { return Inference(moments, fit_intercept, how); });
      }))
      .def("summaries", [](const Inference& self) { return self.summaries(); })
      .def("summaries_from",
           [](const Inference& self, const HeldData& held, const ErrorModel& errors, bool verify,
              int threads) {
             return released(threads, [&](const auto& how) {
               return self.summaries(held.data, errors, verify ? Verify::moments : Verify::shape,
                                     how);
             });
           })
      .def("forecast",
           [](const Inference& self, const py::object& x, const Estimates* estimates, int threads) {
             const MatrixView view = to_matrix(x);
             auto made = released(threads, [&](const auto& how) {
               return estimates != nullptr ? self.forecast(view, *estimates, how)
                                           : self.forecast(view, how);
             });
             return py::make_tuple(adopt(std::move(made.mean)), adopt(std::move(made.variance)));
           })
      .def("influence",
           [](const Inference& self, const HeldData& held, const Marks& left_out, int threads) {
             const std::span marks(reinterpret_cast<const std::uint8_t*>(left_out.data()),
                                   left_out.size());
             auto made = released(
                 threads, [&](const auto& how) { return self.influence(held.data, marks, how); });
             return py::make_tuple(adopt(std::move(made.residual)), adopt(std::move(made.leverage)),
                                   adopt(std::move(made.studentised)),
                                   adopt(std::move(made.cooks_distance)));
           })
      .def("collinearity",
           [](const Inference& self, bool with_correlations) {
             auto made = self.collinearity(with_correlations);
             return py::make_tuple(adopt(std::move(made.deviation)),
                                   adopt(std::move(made.inflation)),
                                   adopt(std::move(made.correlation)));
           })
      .def("coordinates", [](const Inference& self, const py::object& x, int threads) {
        const MatrixView view = to_matrix(x);
        return adopt(
            released(threads, [&](const auto& how) { return self.coordinates(view, how); }));
      });

  module.def(
      "take", [](const py::object& x, const Indices& rows, Index first, Index count, int threads) {
        const MatrixView view = to_matrix(x);
        const auto chosen = to_span(rows);
        return adopt(released(
            threads, [&](const auto& how) { return take(view, chosen, first, count, how); }));
      });
  module.def("describe_columns", [](const HeldData& held, int threads) {
    auto made =
        released(threads, [&](const auto& how) { return describe_columns(held.data, how); });
    return py::make_tuple(made.weight, adopt(std::move(made.mean)),
                          adopt(std::move(made.deviation)), adopt(std::move(made.epsilon)));
  });
  module.def("take_from",
             [](const py::object& x, const Indices& rows, const Doubles& origins, int threads) {
               const MatrixView view = to_matrix(x);
               const auto chosen = to_span(rows);
               const auto shifts = to_span(origins);
               return adopt(released(
                   threads, [&](const auto& how) { return take_from(view, chosen, shifts, how); }));
             });
}

py::tuple numbered(const py::list& keys, bool sorted, int threads) {
  std::vector<DenseView> views;
  for (const py::handle key : keys) views.push_back(to_dense(key));
  py::array_t<std::int32_t> codes(views.at(0).rows);
  const std::span out(codes.mutable_data(), codes.size());
  const GroupOrder order = sorted ? GroupOrder::sorted : GroupOrder::any;
  const auto first_rows =
      released(threads, [&](const auto& how) { return number_groups(views, out, order, how); });
  return py::make_tuple(codes, to_array(first_rows));
}

}  // namespace

void bind_inference(py::module_& module) {
  py::module_ inference = module.def_submodule("inference");
  bind_summary(inference);
  bind_estimates(inference);
  bind_model(inference);
  inference.def("number_groups", &numbered);
}

}  // namespace gramfit::bindings
