#include "codegen/fusion/values.h"

#include <llvm/ADT/STLExtras.h>

#include <set>

#include "codegen/base/arithmetic.h"
#include "ir/code_size.h"

namespace kgen::codegen {

using ir::VariableSet;
using Kind = Value::Kind;

std::vector<int> loads_behind(const std::vector<Value>& values, std::vector<int> users) {
  std::vector<int> loads;
  for (std::set<int> seen; !users.empty();) {
    const int id = users.back();
    users.pop_back();
    if (values[id].kind == Kind::kState || !seen.insert(id).second) continue;
    if (values[id].kind == Kind::kLoad) loads.push_back(id);
    llvm::append_range(users, llvm::reverse(values[id].operands));
  }
  return loads;
}

int64_t number_of(const Layout& layout, const std::vector<int>& factors, const Coordinates& at) {
  int64_t number = 0;
  for (const int id : llvm::reverse(factors))
    number = number * layout.factors()[id].extent + at[id];
  return number;
}

int64_t instance_of(const Layout& layout, const Value& value, const Coordinates& at) {
  int64_t number = 0;
  for (size_t id = layout.factors().size(); id-- > 0;) {
    const Factor& factor = layout.factors()[id];
    if (value.factors[id] && factor.level == Level::kRegister)
      number = number * factor.extent + at[id];
  }
  return number;
}

int64_t count_instances(const Layout& layout, const std::vector<Value>& values,
                        const std::vector<int>& ids) {
  int64_t count = 0;
  for (const int id : ids)
    count += layout.count(values[id].factors & layout.at_level(Level::kRegister));
  return count;
}

int64_t code_size(const ir::Graph& graph, const Layout& layout, const Value& value) {
  int each = 0;
  if (value.kind == Kind::kLoad) each = ir::kLoadSize;
  if (value.kind == Kind::kState) each = ir::kReductionSize;
  if (value.kind == Kind::kSelect || value.kind == Kind::kPosition) each = 2;
  if (value.kind == Kind::kMap)
    each = ir::code_size(*graph[value.node].as<ir::Map>(), graph.precision);
  const VariableSet factors =
      value.kind == Kind::kState ? value.lifted_factors() | value.reduced : value.factors;
  return each * layout.count(factors & layout.at_level(Level::kRegister));
}

int64_t widest_store(const ir::Graph& graph, const Store& store) {
  const Tensor& tensor = store.access.tensor;
  return tensor.is_partials ? 1 : widest_vector(graph[tensor.node].type);
}

}  // namespace kgen::codegen
