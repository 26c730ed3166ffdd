// Control groups' limits are found in made-up copies of the files that Linux shows.
#include "../src/support/control_groups.hpp"

#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "testing.hpp"

using namespace testing;

namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// The cores and bytes that some files allow.
Values limits(const std::map<std::string, std::string>& files) {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / text("gramfit-", std::random_device()());
  for (const auto& [name, content] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content << '\n';
  }
  const gramfit::detail::ControlGroups groups(root.string());
  Values found{groups.cores(), groups.bytes()};
  fs::remove_all(root);
  return found;
}

constexpr auto kUnified = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw";

}  // namespace

TEST_CASE("without control groups there is no limit") {
  CHECK(limits({}) == Values{kUnlimited, kUnlimited});
}

TEST_CASE("a container's own control group") {
  CHECK(limits({{"proc/self/cgroup", "0::/"},
                {"proc/self/mountinfo", kUnified},
                {"sys/fs/cgroup/cpu.max", "150000 100000"},
                {"sys/fs/cgroup/memory.max", "max"}}) == Values{1.5, kUnlimited});
}

TEST_CASE("a nested control group is bound by those above it, and not by those beside it") {
  CHECK(limits({{"proc/self/cgroup", "0::/jobs/a:1/step"},
                {"proc/self/mountinfo", kUnified},
                {"sys/fs/cgroup/jobs/cpu.max", "300000 100000"},
                {"sys/fs/cgroup/jobs/memory.max", "9000"},
                {"sys/fs/cgroup/jobs/b/cpu.max", "100000 100000"}}) == Values{3, 9000});
  CHECK(limits({{"proc/self/cgroup", "0::/jobs/a"},
                {"proc/self/mountinfo", kUnified},
                {"sys/fs/cgroup/jobs/memory.max", "9000"},
                {"sys/fs/cgroup/jobs/a/cpu.max", "max 100000"},
                {"sys/fs/cgroup/jobs/a/memory.max", "4000"}}) == Values{kUnlimited, 4000});
}

TEST_CASE("control groups of version 1, mounted whole or from a container's group down") {
  CHECK(limits({{"proc/self/cgroup",
                 "5:cpuset:/\n4:cpu,cpuacct:/docker/a/b\n3:memory:/jobs/c\n0::/elsewhere"},
                {"proc/self/mountinfo",
                 "1 0 0:1 / /groups/unified rw - cgroup2 cgroup2 rw\n"
                 "2 0 0:2 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n"
                 "3 0 0:3 /docker/a /groups/cpu ro master:1 - cgroup cgroup rw,cpu,cpuacct\n"
                 "4 0 0:4 / /groups/memory rw - cgroup cgroup rw,memory"},
                {"groups/cpu/cpu.cfs_quota_us", "100000"},
                {"groups/cpu/cpu.cfs_period_us", "50000"},
                {"groups/cpu/b/cpu.cfs_quota_us", "-1"},
                {"groups/cpu/b/cpu.cfs_period_us", "100000"},
                {"groups/memory/memory.limit_in_bytes", "9223372036854771712"},
                {"groups/memory/jobs/c/memory.limit_in_bytes", "5000"}}) == Values{2, 5000});
}
