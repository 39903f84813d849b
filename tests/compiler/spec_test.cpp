// Specs as people type them, and what they are told when they slip.
#include "compiler/spec/spec.h"

#include <gtest/gtest.h>

#include <set>

#include "compiler/lowering/lower.h"
#include "ir/print.h"
#include "support/text.h"
#include "tests/testing/errors.h"

namespace kgen::compiler {
namespace {

std::string graph_of(std::string_view text) { return ir::print(lower(parse_spec(text))); }

// The op is on line 3, from column 5.
std::string with_op(std::string_view op) {
  return kgen::format("inputs: {{x: [2, 4, 6, 8]}}\nops:\n  - {}\n", op);
}

void expect_refused(const std::string& text, std::string_view place, std::string_view words) {
  try {
    lower(parse_spec(text, "s.yaml"));
    ADD_FAILURE() << "accepted: " << text;
  } catch (const InputError& error) {
    const std::string message = error.what();
    EXPECT_TRUE(message.starts_with(kgen::format("s.yaml:{}:", place)) &&
                message.find(words) != std::string::npos)
        << "expected '" << words << "' at " << place << ", got: " << message;
  }
}

struct Refusal {
  const char* text;
  const char* place;
  const char* words;
};

TEST(Spec, ReadsEveryTopLevelKey) {
  const Spec spec = parse_spec(R"(
version: 1
name: my-chain.v2
description: Any text
precision: fp32
inputs: {x: {shape: [2, 3], dtype: fp32}, y: [2, 3]}
params: {gain: []}
ops: [{mul: {other: gain, as: scaled}}, {add: {other: y, as: sum}}]
outputs: [sum, scaled]
baselines:
  - {implementation: eager, gpu: H100, input_shape: [2, 3], precision: tf32, mean_ms: 1.5, source: a}
)");
  EXPECT_EQ(spec.name, "my-chain.v2");
  EXPECT_EQ(spec.description, "Any text");
  ASSERT_EQ(spec.baselines.size(), 1u);
  EXPECT_EQ(spec.baselines[0].mean_ms, 1.5);
  EXPECT_EQ(spec.baselines[0].input_shape, (ir::Shape{2, 3}));
  EXPECT_EQ(ir::print(lower(spec)), R"(precision fp32
batch 2
%0 = input "x" : [2*, 3]
%1 = input "y" : [2*, 3]
%2 = weight "gain" : []
%3 = reshape %2 : [1, 1]
%4 = mul %0 %3 : [2*, 3]
%5 = add %4 %1 : [2*, 3]
output "sum" = %5
output "scaled" = %4
)");
  EXPECT_EQ(lower(with_overrides(spec, {ir::Precision::kTf32})).precision, ir::Precision::kTf32);
}

TEST(Spec, TakesASafeNameFromItsFile) {
  EXPECT_EQ(parse_spec(with_op("relu"), "some/folder/my chain.yaml").name, "my_chain");
  EXPECT_EQ(parse_spec(with_op("relu"), "...yaml").name, "spec");
  EXPECT_EQ(parse_spec(with_op("relu"), "模型.yaml").name, "模型");
  EXPECT_EQ(parse_spec(with_op("relu"), "caf\xe9\x1b.yaml").name, "caf__");
  EXPECT_EQ(parse_spec(with_op("relu") + "name: शोर-1", "a b.yaml").file_stem, "शोर-1");
}

TEST(Spec, NoTwoStemsShareAFile) {
  const std::string longest = "a" + join(std::vector<std::string>(50, "模"), "");
  const std::string stems[] = {"模型", "网络", "______", "a b",         "a+b",
                               "a_b",  "..",   "spec",   longest + "1", longest + "2"};
  std::set<std::string> file_stems;
  for (const std::string& stem : stems) {
    const Spec spec = parse_spec(with_op("relu"), stem + ".yaml");
    EXPECT_TRUE(file_stems.insert(spec.file_stem).second) << stem;
    EXPECT_EQ(escaped(spec.file_stem), spec.file_stem);
  }
  EXPECT_TRUE(file_stems.contains("a_b"));
  EXPECT_EQ(parse_spec(with_op("relu"), "模型.yaml").former_file_stem, "______");
}

TEST(Spec, NamesTensorsAndLayersInAnyScript) {
  EXPECT_TRUE(testing::contains(
      graph_of(
          "inputs: {вход: [2, 3]}\nops: [linear: {out_features: 2, name: 层, as: ŷ}]\noutputs: ŷ"),
      {"input \"вход\"", "weight \"层.bias\"", "output \"ŷ\""}));
}

TEST(Spec, EveryLineEndEndsAComment) {
  for (const char* end : {"\r", "\r\n", "\v", "\f", "\u0085", "\u2028", "\u2029"}) {
    EXPECT_EQ(graph_of(with_op(kgen::format("relu # note{}  - tanh", end))),
              graph_of(with_op("relu\n  - tanh")));
  }
  // U+4E0D has a byte that is CR.
  const std::u16string wide = u"\ufeffinputs: {x: [2]} # \u4e0d x\rops: [relu, # a\r tanh]";
  EXPECT_EQ(parse_spec({reinterpret_cast<const char*>(wide.data()), 2 * wide.size()}).ops.size(),
            2u);
}

TEST(Spec, MergesMapsAsPyYamlDoes) {
  const std::string first =
      "conv2d: &c {out_channels: 4, kernel_size: 3, padding: 1}\n  - conv2d: ";
  const std::pair<const char*, const char*> pairs[] = {
      {"{<<: *c, stride: 2}", "{out_channels: 4, kernel_size: 3, padding: 1, stride: 2}"},
      {"{padding: 0, <<: *c}", "{out_channels: 4, kernel_size: 3}"},
      {"{<<: [{kernel_size: 1}, {<<: *c}]}", "{out_channels: 4, kernel_size: 1, padding: 1}"}};
  for (const auto& [merged, plain] : pairs) {
    EXPECT_EQ(graph_of(with_op(first + merged)), graph_of(with_op(first + plain))) << merged;
  }
}

TEST(Spec, ReadsQuotedTextOverSeveralLines) {
  const auto description = [](const std::string& text) {
    return parse_spec(with_op("relu") + "description: " + text).description;
  };
  EXPECT_EQ(description("\"a \\\" b\n  note: c\nd\""), "a \" b note: c d");
  EXPECT_EQ(description("&d !!str 'it''s\n  - so'"), "it's - so");
  EXPECT_EQ(description("|\n  \"open\n"), "\"open\n");
}

TEST(Spec, ReadsTheNormsArgumentsAsPrintShowsThem) {
  const auto weights = [](std::string_view op, std::string_view arguments) {
    std::vector<std::string> names;
    for (const ir::Node& node :
         lower(parse_spec(with_op(kgen::format("{}: {{name: '', {}}}", op, arguments)))).nodes) {
      if (const auto* weight = node.as<ir::Weight>()) names.push_back(weight->name);
    }
    return join(names, " ");
  };
  EXPECT_EQ(weights("GroupNorm", "num_groups: 2, affine: True, bias: False"), "weight");
  EXPECT_EQ(weights("BatchNorm2d", "bias: False"), "running_mean running_var weight");
  EXPECT_EQ(weights("BatchNorm2d", "track_running_stats: False"), "weight bias");
  EXPECT_EQ(weights("InstanceNorm2d", "affine: False, bias: True"), "");
}

TEST(Spec, ReadsFilesAsEditorsSaveThem) {
  const std::string clean = "inputs:\n  x: [2, 3]\nops:\n  - gelu\n";
  std::string utf16_little = "\xff\xfe";
  std::string utf16_big = "\xfe\xff";
  std::string utf32_little;
  for (const char c : clean) {
    utf32_little += {c, '\0', '\0', '\0'};
    utf16_little += {c, '\0'};
    utf16_big += {'\0', c};
  }
  for (const std::string& text :
       {"\xef\xbb\xbf" + clean, utf16_little, utf16_big, utf16_big.substr(2), utf32_little,
        "# caf\xe9\n" + clean, "%YAML 1.2\n---\n" + clean + "...\n",
        "# a comment\n---\n" + clean + "---\n",
        std::string("inputs:\r\n  x: [2, 3]  # N, C\r\nops:\r\n  - gelu:\r\n"),
        std::string(R"({"inputs": {"x": [2, 3]}, "params": null, "ops": [{"gelu": {}}]})"),
        std::string("inputs: {x: (2, 3)}\nops: [gelu]")}) {
    EXPECT_EQ(graph_of(text), graph_of(clean)) << text;
  }
}

TEST(Spec, TakesPyTorchsSpellings) {
  const std::pair<const char*, const char*> pairs[] = {
      {"nn.LeakyReLU: {negative_slope: 1E-2, inplace: True}", "leaky_relu"},
      {"torch.nn.functional.gelu: {approximate: 'none'}", "gelu"},
      {"F.max_pool2d: {kernel_size: (2, 3), stride: None}", "max_pool2d: [2, 3]"},
      {"MaxPool2d: (2, 3)", "max_pool2d: [2, 3]"},
      {"Conv2d: {in_channels: 4, out_channels: 8, kernel_size: '(3,3)', padding: (1,), bias: "
       "False}",
       "conv2d: {out_channels: 8, kernel_size: 3, padding: same, bias: false}"},
      {"nn.Linear: {in_features: 8, out_features: 3.0}", "linear: 3"},
      {"nn.BatchNorm2d: {num_features: 4, momentum: 0.1}", "batch_norm"},
      {"BatchNorm2d: {eps: 1e-05, momentum: None, affine: True, bias: True, "
       "track_running_stats: True}",
       "batch_norm"},
      {"BatchNorm2d: {track_running_stats: False}", "batch_norm: {training: true}"},
      {"InstanceNorm2d: {affine: False, bias: False, track_running_stats: False}", "instance_norm"},
      {"InstanceNorm2d: {name: n, track_running_stats: True}", "batch_norm: {name: n, affine: no}"},
      {"Softmax: {dim: None}", "softmax: 1"},
      {"flatten: 2\n  - LogSoftmax: {dim: None}", "flatten: 2\n  - log_softmax: 0"},
      {"max_pool2d: !!python/tuple [2, 3]", "max_pool2d: [2, 3]"},
      {"max_pool2d: {kernel_size: \"(2, 3)\", ceil_mode: False}", "max_pool2d: [2, 3]"},
      {"nn.Flatten", "flatten: 1"},
      {"clamp: {max: .inf}", "clamp: {min: -.inf}"},
      {"torch.clamp: {min: None, max: +.5}", "clamp: {min: -.inf, max: 0.5}"},
      {"mean: {dim: (3, -2, 1), keepdim: True}", "mean: {dim: [1, 2, 3], keepdim: true}"},
      {"AdaptiveAvgPool2d: (None, 2)", "adaptive_avg_pool2d: [6, 2]"},
      {"max_pool2d: {kernel_size: &k [2, 3], stride: *k}", "max_pool2d: [2, 3]"},
  };
  for (const auto& [typed, clean] : pairs) {
    EXPECT_EQ(graph_of(with_op(typed)), graph_of(with_op(clean))) << typed;
  }
}

TEST(Spec, RefusesABadDocumentAtItsPlace) {
  const Refusal refusals[] = {
      {"", "1:1", "the spec is empty"},
      {"- relu", "1:1", "a spec must be a map"},
      {",", "1:1", "not one YAML document"},
      {"inputs: {x: [2}\n", "1:15", "not valid YAML"},
      {"```yaml\nops: [relu]\n```", "1:1", ": this is a Markdown fence"},
      {"# a\u00a0b\ninputs:\n\u00a0 x: [2]", "3:1", ": this is a no-break space"},
      {"# a\u00a0b\ninput: {x: [2]}", "2:1", "did you mean 'inputs'?"},
      {"inputs:\n\tx: [2]\n", "2:1", "indent with spaces"},
      {"inputs\uff1a\n  x: [2]", "1:7", "full-width colon"},
      {"ops:\n<<<<<<< HEAD\n- relu\n=======\n- tanh\n>>>>>>> new", "6:1", "merge conflict"},
      {"description: \"my chain\nprecision: fp32\n", "1:14", "never closed; end the text with \""},
      {"description: &d 'it''s\nprecision: fp32", "1:14", "never closed; end the text with '"},
      {"description: \"a\\\"\n", "1:14", "never closed"},
      {"description: 'a\nprecision: fp32  # the users'", "1:14", "still open at 'precision: fp32"},
      {"description: \"a\nprecision: \"fp32\"", "1:14", "still open at 'precision:'"},
      {"ops:\n- relu: {as: \"a}\n- tanh", "2:14", "never closed"},
      {"ops: [relu]\n\4precision: fp32", "2:1", "no text"},
      {"description: !important text", "1:14", "'!important' is a YAML tag"},
      {"precision: &fp32\nops: [relu]", "1:12", "anchor has no value"},
      {"ops: [relu]\n%precision: fp32", "2:1", "takes this line for a directive"},
      {"inputs:\n  x: [2, 4\nops:\n  - relu", "2:6", "this [ is still open on line 3"},
      {"ops:\n- sum: {dim: 1\n- relu", "2:8", "close it with }"},
      {"description: \"C:\\data\"", "1:19", "backslash in single quotes"},
      {"inputs: {x: [2 4]}", "1:14", "a whole number, not '2 4'"},
      {"ops:\n  - sum:\n\tdim: 0\n      keepdim: no\n", "3:1", "indent with spaces"},
      {"// saved today\n{\"ops\": [\"relu\"]}", "1:1", "no // comments"},
      {"<<: [3]", "1:6", "what `<<` merges must be a map"},
      {"inputs: {x: [-1, 3]}", "1:14", "any batch runs"},
      {"inputs: {x: {shape: [N, 3]}}", "1:22", "not 'N'; write the one to tune for"},
      {"inputs: {x: [null, 3]}", "1:14", "any batch runs"},
      {"inputs: {x: [2]}\nparams: {p: [-1]}", "2:14", "at least 1, not -1"},
      {"ops: [relu]\n---\nops: [relu]", "3:1", "a second document"},
      {"ops: [relu]\nops: [gelu]", "2:1", "duplicate key 'ops', first given on line 1"},
      {"ops: &a [*a]", "1:10", "contains itself"},
      {"[a]: 1", "1:1", "a key must be text"},
      {"version: 2\nfuture: 1", "1:10", "version 1, not 2"},
      {"input: {x: [2]}", "1:1", "did you mean 'inputs'?"},
      {"name: ../up", "1:7", "letters, digits"},
      {"name: ..", "1:7", "not dots alone"},
      {"precision: fp8", "1:12", "tf32, fp32, fp16 or bf16, not 'fp8'"},
      {"dtype: double", "1:8", "fp32, fp16 or bf16, not 'double'"},
      {"memory_format: nhwc", "1:16", "contiguous or channels_last, not 'nhwc'"},
      {"inputs: {x: {shape: [2, 3, 4], memory_format: channels_last}}", "1:47", "4 or 5 axes"},
      {"ops: [relu]", "1:1", "needs 'inputs'"},
      {"inputs: {}", "1:9", "needs an input"},
      {"inputs: {x: [2]}", "1:1", "needs 'ops'"},
      {"inputs: {x: [2]}\nops: []", "2:6", "at least one op"},
      {"inputs: {x: 2x3}", "1:13", "a shape is a list"},
      {"inputs: {x: [2, 0]}", "1:17", "at least 1, not 0"},
      {"inputs: {x: [2, 010]}", "1:17", "drop the leading zero"},
      {"inputs: {x: [2, N]}", "1:17", "a whole number, not 'N'"},
      {"inputs: {x: [1e20]}", "1:14", "too large"},
      {"inputs: {x: [2000000, 2000000]}", "1:13", "2^40 elements"},
      {"inputs: {x: [1, 1, 1, 1, 1, 1, 1, 1, 1]}", "1:13", "at most 8 axes"},
      {"inputs: {x: {shape: [2], dtype: int8}}", "1:33",
       "dtype must be fp32, fp16, bf16, int64, int32 or bool"},
      {"inputs: {\"a\\nb\": [2]}", "1:10", "unlike 'a\\x0ab'"},
      {"inputs: {x: [2]}\nparams: {x: [2]}\nops: [relu]", "2:10", "already an input"},
      {"inputs: {x: [2]}\nops: [relu]\noutputs: [y]", "3:11", "names no input, param or earlier"},
      {"inputs: {x: [2]}\nops: [relu]\noutputs: [x, x]", "3:14", "listed twice"},
      {"inputs: {x: [2]}\nops: [relu]\nbaselines: [{gpu: a}]", "3:13", "needs 'mean_ms'"},
      {"inputs: {x: [2, 3]}\nparams: {p: [2]}\nops: [add: p]", "3:12", "3 meets 2"},
      {"inputs: {x: []}\nops: [linear: 2]", "2:7", "its input is a scalar"},
      {"inputs: {x: [2, 3]}\nops: [instance_norm]", "2:7", "at least 3 axes"},
      {"inputs: {x: [1, 3]}\nops: [batch_norm: {training: true}]", "2:7", "more than one value"},
  };
  for (const auto& [text, place, words] : refusals) expect_refused(text, place, words);
}

TEST(Spec, RefusesABadOpAtItsPlace) {
  const Refusal refusals[] = {
      {"gleu", "3:5", "unknown op 'gleu'; did you mean 'gelu'?"},
      {"nn.Conv2", "3:5", "did you mean 'conv2d'?"},
      {"max: 1", "3:5", "did you mean 'amax'?"},
      {"zzzzzzzz", "3:5", "expected one of: conv1d"},
      {"mul:2", "3:5", "a space after its colon"},
      {"nn.ReLU()", "3:5", "arguments follow a colon"},
      {"relu\u200b", "3:9", "zero-width space"},
      {"sum: \u22121", "3:10", "typographic dash"},
      {"gelu: \u201ctanh\u201d", "3:11", "curly quote"},
      {"linear: {out_features=3}", "3:14", "write `out_features: 3`"},
      {"relu:\n      as: a\n        - tanh", "4:11", "runs on into the next line, as 'a - tanh'"},
      {"relu: {as: \"\\u202ea\"}", "3:16", "unlike '\\u202ea'"},
      {"relu\n   - tanh", "3:5", "an op runs on into the next line"},
      {"[relu]", "3:5", "an op is written"},
      {"linear:\n    out_features: 3", "4:5", "indent 'out_features' further"},
      {"relu: 2", "3:11", "takes no value"},
      {"linear", "3:5", "needs 'out_features'"},
      {"linear: {out_features:3}", "3:14", "a space after its colon"},
      {"linear: {out_features: 3, bias: maybe}", "3:37", "true or false"},
      {"linear: {out_features: 3, in_features: 7}", "3:44", "has 8 features"},
      {"linear: 2.5", "3:13", "a whole number"},
      {"linear: {out_features: 3, name: a}\n  - linear: {out_features: 3, name: a}", "4:5",
       "give the layer another name"},
      {"conv2d: {out_channels: 2, kernel: 3}", "3:31", "did you mean 'kernel_size'?"},
      {"conv2d: {out_channels: 2, kernel_size: 7}", "3:44",
       "spans 7 positions, but the input has only 6"},
      {"conv2d: {out_channels: 2, kernel_size: [1, 2, 3]}", "3:44", "each of the 2 spatial axes"},
      {"conv2d: {out_channels: 2, kernel_size: 3, stride: 0}", "3:55", "at least 1, not 0"},
      {"conv2d: {out_channels: 3, kernel_size: 3, groups: 2}", "3:55", "must divide"},
      {"conv2d: {out_channels: 2, kernel_size: 3, in_channels: 3}", "3:60", "has 4 channels"},
      {"conv2d: {out_channels: 2, kernel_size: 3, padding: same, stride: 2}", "3:56",
       "stride of 1"},
      {"conv2d: {out_channels: 2, kernel_size: 3, padding_mode: reflect}", "3:61", "must be zeros"},
      {"conv2d: {out_channels: 1e12, kernel_size: 3}", "3:5", "2^40 elements"},
      {"conv1d: {out_channels: 2, kernel_size: 3}", "3:5", "its input is [2, 4, 6, 8]"},
      {"conv_transpose2d: {out_channels: 2, kernel_size: 3, output_padding: 1}", "3:73",
       "smaller than the stride"},
      {"conv_transpose2d: {out_channels: 2, kernel_size: 3, padding: 4}", "3:66", "leaves nothing"},
      {"max_pool1d: 2", "3:5", "its input is [2, 4, 6, 8]"},
      {"max_pool2d: 7", "3:17", "spans 7 positions"},
      {"max_pool2d: 1e7", "3:17", "at most 1048576"},
      {"avg_pool2d: {kernel_size: 3, padding: 2}", "3:43", "more than half"},
      {"leaky_relu: 0,01", "3:17", "did you mean 0.01?"},
      {"leaky_relu: {negative_slope: 0,01}", "3:34", "did you mean 0.01?"},
      {"leaky_relu: .nan", "3:17", "cannot be NaN"},
      {"mul: 0,5", "3:10", "did you mean 0.5?"},
      {"mul: [1, 2]", "3:10", "a number or a name"},
      {"relu: {as: skip}\n  - add: skp", "4:10", "did you mean 'skip'?"},
      {"relu: {as: ''}", "3:16", "cannot be empty"},
      {"gelu: fast", "3:11", "none or tanh"},
      {"clamp", "3:5", "needs min or max"},
      {"hardtanh: 2", "3:5", "min_val <= max_val"},
      {"softplus: 0", "3:5", "other than 0"},
      {"dropout: 2", "3:14", "from 0 to 1"},
      {"dropout: {training: true}", "3:25", "runs inference"},
      {"sum: 4", "3:10", "from -4 to 3"},
      {"sum: [1, -3]", "3:14", "axis 1 twice"},
      {"softmax", "3:5", "needs 'dim'"},
      {"softmax: []", "3:14", "must name an axis"},
      {"group_norm: 3", "3:17", "must divide the input's 4 channels"},
      {"layer_norm: 6", "3:17", "the last sizes of the input"},
      {"batch_norm: {eps: -1}", "3:23", "small positive number"},
      {"flatten: {start_dim: 2, end_dim: 1}", "3:5", "must not come after"},
      {"reshape: [5, -1]", "3:14", "cannot hold the 384 elements"},
      {"reshape: [-1, -1]", "3:19", "only one size"},
      {"reshape: [0, 4]", "3:15", "cannot be 0"},
  };
  for (const auto& [op, place, words] : refusals) expect_refused(with_op(op), place, words);
}

TEST(Spec, StopsAtItsLimits) {
  expect_refused("#" + std::string(300'000, ' '), "1:1", "at most 256 KiB");
  expect_refused(std::string(100, '[') + std::string(100, ']'), "1:17", "nest more than 16 deep");

  std::string doubling = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 40; ++i) doubling += kgen::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  EXPECT_TRUE(testing::throws<InputError>([&] { parse_spec(doubling); }, {"too many values"}));
  EXPECT_TRUE(testing::throws<InputError>([] { read_spec("/dev/zero"); }, {"at most 256 KiB"}));

  std::string longest = "inputs: {x: [2]}\nops:\n";
  for (int i = 0; i < 4096; ++i) longest += "- relu\n";
  EXPECT_EQ(lower(parse_spec(longest)).size(), 4097);
  expect_refused(longest + "- relu\n", "4099:3", "at most 4096 ops");
}

}  // namespace
}  // namespace kgen::compiler
